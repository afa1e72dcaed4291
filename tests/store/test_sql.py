"""`/api/sql` reads the store, and nothing else."""

import pytest

from modeltap.client import CollectorError
from tests.support.collector import exchange


def run(console, query):
    return console.post("/api/sql", {"query": query})


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("select app, input_tokens from calls; -- why", [["sql", 10]]),
        ("WITH c AS (SELECT app FROM calls) SELECT count() FROM c JOIN calls USING app", [[1]]),
        (
            "SELECT 'FORMAT CSV; file(x) INTO OUTFILE' AS `SETTINGS a`",
            [["FORMAT CSV; file(x) INTO OUTFILE"]],
        ),
        ("SELECT number FROM numbers(2)", [[0], [1]]),
        ("SELECT app FROM calls WHERE 0", []),
        ("SELECT 0 / 0, unhex('ff'), '{a:String} %s'", [[None, "\ufffd", "{a:String} %s"]]),
        ("SELECT c.app AS aim FROM calls AS c, system.one, values(1) AS v", [["sql"]]),
        ("SHOW TABLES LIKE 'calls'", [["calls"]]),
        ("SELECT tag FROM calls ARRAY JOIN splitByChar('q', app) AS tag", [["s"], ["l"]]),
    ],
)
def test_queries_that_read(console, query, rows):
    if not console.get("/api/calls")["total"]:
        console.add(exchange(app="sql"))
    assert run(console, query)["rows"] == rows


@pytest.mark.parametrize(
    "query",
    [
        "DROP TABLE calls",
        "/* SELECT */ TRUNCATE TABLE calls",
        "SELECT 1; DROP TABLE calls",
        "INSERT INTO migrations (name) SELECT 'x'",
        "WITH 1 AS a INSERT INTO migrations (name) SELECT 'x'",
        "SELECT 1 PARALLEL WITH DROP TABLE calls",
        "SET readonly = 0",
        "SELECT 1 SETTINGS readonly = 0",
        "SELECT * FROM numbers(200000)",
        "SELECT nothing FROM nowhere",
        "SELEKT",
        " ",
    ],
)
def test_anything_else_is_a_400_and_the_store_stays_writable(console, query):
    with pytest.raises(CollectorError) as caught:
        run(console, query)
    assert caught.value.status == 400
    console.store.execute("OPTIMIZE TABLE calls")


@pytest.mark.parametrize(
    "template",
    [
        "SELECT * FROM file('{file}')",
        "SELECT file('{file}')",
        "SELECT `file`('{file}')",
        "SELECT arrayMap(file, ['{file}'])",
        "SELECT arrayMap(`file`, ['{file}']) AS a",
        "SELECT * FROM eval('SELECT fi' || 'le(''{file}'')')",
        "SELECT * FROM calls, view(SELECT file('{file}'))",
        "SELECT * APPLY file FROM (SELECT '{file}')",
        "SELECT * FROM '{file}'",
        "SELECT * FROM default.`{file}`",
        "SELECT * FROM filesystem('{folder}')",
        "SELECT * FROM loop(file('{file}')) LIMIT 1",
        "SELECT * FROM fileCluster('default', '{file}')",
        "DESCRIBE TABLE default.`{file}`",
        "DESCRIBE url('{url}/a', CSV)",
        "SELECT * FROM url('{url}/a', LineAsString)",
        "SELECT * FROM url('file://{file}')",
        "SELECT * FROM default.`{url}/a.csv`",
        "SELECT 1 WHERE 1 IN (SELECT * FROM url('{url}/a', CSV))",
        "EXPLAIN SELECT * FROM url('{url}/a', CSV)",
        "SELECT 1 INTO OUTFILE '{folder}/out.csv'",
    ],
)
def test_files_and_servers_are_out_of_reach(console, upstream, tmp_path, template):
    file = tmp_path / "private.csv"
    file.write_text("outside_the_store,b\n1,2\n")
    with pytest.raises(CollectorError) as caught:
        run(console, template.format(file=file, folder=tmp_path, url=upstream.url))
    assert caught.value.status == 400
    assert "outside_the_store" not in str(caught.value)
    assert (upstream.received, list(tmp_path.iterdir())) == ([], [file])
