from datetime import UTC, datetime

import pytest

from tests.support.collector import exchange

NASTY = "it's \\' \\ {x:String} %s \0 \t\n -- /* 你好 ') FORMAT CSV"


@pytest.mark.parametrize("count", [1, 20_000])
def test_parameters_of_any_size_stay_values(console, count):
    moment = datetime(2027, 1, 2, 3, 4, 5, 678901, UTC)
    parameters = {"x": NASTY * count, "keys": [(moment, f"{NASTY}{n}") for n in range(count)]}
    query = """
        WITH {keys:Array(Tuple(DateTime64(6), String))} AS keys
        SELECT {x:String} AS x, length(keys) AS count, keys[-1].1 AS moment, keys[-1].2 AS last"""
    assert console.store.rows(query, parameters) == [
        {
            "x": NASTY * count,
            "count": count,
            "moment": "2027-01-02T03:04:05.678901Z",
            "last": f"{NASTY}{count - 1}",
        }
    ]


def test_a_long_list_of_keys_still_uses_the_primary_key(console):
    keys = [(datetime(2027, 1, 2, tzinfo=UTC), f"{n:016x}") for n in range(100)]
    console.add(exchange())
    query = """
        EXPLAIN ESTIMATE SELECT app FROM calls
        WHERE (started_at, span_id) IN {keys:Array(Tuple(DateTime64(6), String))}"""
    assert sum(row["rows"] for row in console.store.rows(query, {"keys": keys})) == 0
