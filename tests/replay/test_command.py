"""The command, the examples, the report and the Runs page."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from modeltap.client import CollectorError
from modeltap_cli.main import main
from tests.pages.browser import chromium
from tests.replay.stage import NEW, TOOLS, answering, call, calling, case, number, questions, write
from tests.support.product import MODELTAP, clean_environment
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually, free_port

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = '</pre></style><img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
def no_collector():
    return f"http://127.0.0.1:{free_port()}"


@pytest.fixture
def command(no_collector):
    def run(*arguments, url=no_collector):
        return CliRunner().invoke(main, ["replay", "cases.jsonl", "--url", url, *arguments])

    return run


def test_traffic_becomes_a_verdict_and_no_replayed_call_is_recorded(product, upstream):
    answering(upstream, lambda text: calling("resend_invoice") if text == "Turn 3" else "Go on")
    for user in range(12):
        messages = [{"role": "system", "content": "Old prompt"}]
        for text in (f"Hello, I am user {user}", "Turn 2", "Turn 3"):
            messages.append({"role": "user", "content": text})
            asked = question(messages=messages, tools=TOOLS)
            reply = product.send("/app/support/openai/v1/chat/completions", asked)
            messages.append(reply.json()["choices"][0]["message"])
        span = (
            product.call_of(reply)["span_id"] if user == 0 else reply.headers["x-modeltap-span-id"]
        )
        product.post("/api/feedback", {"id": span, "name": "resolved", "value": 1})

    def derived():
        calls = product.get("/api/calls", app="support")["calls"]
        return (
            len([c for c in calls if c["conversation_id"]]) == 36
            and sum(len(c["scores"]) for c in calls) == 12
        )

    eventually(derived)
    Path("new-prompt.txt").write_bytes(b"\xef\xbb\xbfNew prompt\r\n")
    made = product.run(
        *("dataset", "create", "invoices", "--app", "support", "--tool", "resend_invoice"),
        *("--min-turns", "3", "--no-tool-errors", "--feedback", "resolved=1", "--sample", "100"),
        cwd=".",
    )
    assert made.returncode == 0, made.stderr
    plain = product.run("replay", "invoices", "--model", NEW, "--system", "new-prompt.txt", cwd=".")
    assert (plain.returncode, "0 errors" in plain.stdout) == (0, True)
    assert "stay closed" in plain.stderr
    upstream.received.clear()

    done = product.run(
        *("replay", "invoices", "--model", NEW, "--system", "new-prompt.txt", "--split", "all"),
        *("--upstream", f"{product.url}/app/support/openai", "--json", "--fail-if", "worse"),
        cwd=".",
    )

    summary = json.loads(done.stdout)
    assert (summary["verdict"], summary["cases"], summary["errors"]) == ("worse", 12, 0)
    assert (done.returncode, summary["metrics"]["target_reached"]["change"]) == (1, "worse")
    prompts = {
        (e.json["model"] == NEW, e.json["messages"][0]["content"]) for e in upstream.received
    }
    assert prompts == {(True, "New prompt"), (False, "Old prompt")}
    assert product.get(f"/api/runs/{summary['id']}")["metrics"] == summary["metrics"]

    Path("bot.py").write_text(
        "import openai\n"
        f"client = openai.OpenAI(base_url='{product.url}/app/support/openai/v1', api_key='k')\n"
        "def answer(history, state):\n"
        "    print('Thinking')\n"
        f"    return client.chat.completions.create(model='{NEW}', messages=history).model\n"
    )
    done = product.run(
        "replay", "invoices", "--entry", "bot.py:answer", "--limit=1", "--json", cwd="."
    )
    assert json.loads(done.stdout)["errors"] == 0
    product.call_of(product.send("/app/support/openai/v1/chat/completions", question()))
    assert product.get("/api/calls", app="support")["total"] == 37


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_repeats_no_finished_call(upstream, command, no_collector, stop):
    held = threading.Event()
    answering(upstream, new=lambda text: Answer(steps=[held]) if number(text) >= 10 else "Hi")
    write(questions(upstream.url, 30))
    process = subprocess.Popen(
        [*MODELTAP, "replay", "cases.jsonl", "--model", NEW, "--concurrency", "3"],
        env=clean_environment(MODELTAP_URL=no_collector),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def hanging():
        asked = [each.json for each in upstream.received if each.json["model"] == NEW]
        return len(asked) == 13

    try:
        eventually(hanging, 90)
        process.send_signal(stop)
        assert process.wait(60) in (130, -signal.SIGKILL)
    finally:
        process.kill()
    answering(upstream)

    assert json.loads(command("--model", NEW, "--json").stdout)["cases"] == 30
    assert len(upstream.received) == 60 + 3  # those that were cut off


@pytest.mark.parametrize(
    ("new", "gate", "status"),
    [
        ("receipt", [], 0),
        ("receipt", ["--fail-if", "worse"], 1),
        ("invoice now", ["--fail-if", "WORSE"], 0),
        ("invoice now", ["--fail-if", "changed"], 1),
        (Answer(b"", 500), ["--fail-if", "worse", "--retries", "0"], 3),
    ],
)
def test_exit_status(upstream, command, new, gate, status):
    answering(upstream, "invoice", new)
    write(questions(upstream.url, 12, must_mention=["invoice"]))
    result = command("--model", NEW, *gate)
    assert (result.exit_code, "report.html" in result.stdout) == (status, True)


def test_parameters_and_tools_and_a_dry_run(upstream, command):
    answering(upstream)
    write(questions(upstream.url, 1))
    Path("tools.json").write_text(json.dumps(TOOLS), encoding="utf-8-sig")
    changes = ("--tools", "tools.json", "--set", "max_tokens=null", "--set", "reasoning.effort=low")
    assert json.loads(command(*changes, "--dry-run", "--json").stdout)["calls"] == 2
    assert not upstream.received
    command(*changes, "--baseline-set", "temperature=0.5")
    new, old = (each.json for each in upstream.received)
    assert old == question("Question 0", temperature=0.5)
    del old["max_tokens"]
    assert new == old | {"tools": TOOLS, "reasoning": {"effort": "low"}}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--turn", "0"], "turn must be"),
        (["--turn", "7"], "no case with this turn"),
        (["--set", "temperature"], "KEY=VALUE"),
        (["--system", "absent.txt"], "absent.txt"),
        (["--tools", "cases.jsonl"], "is not JSON"),
        (["--upstream", "nowhere"], "No upstream is named"),
        (["--entry", "absent.py:bot"], "Cannot load"),
        (["--entry", "http://["], "needs a host"),
        (["--max-cost", "nan"], "cost cap"),
        (["--judge"], "No judge is set up"),
    ],
)
def test_a_mistake_is_explained_before_any_call(upstream, command, arguments, complaint):
    write(questions(upstream.url, 2))
    result = command(*arguments)
    assert (result.exit_code, complaint in result.stderr) == (1, True)
    assert not upstream.received


def test_the_report_and_the_pages_show_the_worst_first_and_keep_text_inert(
    upstream, command, collector
):
    answering(upstream, "fine", lambda text: MARKUP + "\x1b[2J" if text == MARKUP else "fine")
    hostile = case(MARKUP, [call(upstream.url, question(MARKUP), chat_reply())], category=MARKUP)
    cases = [*questions(upstream.url, 5), hostile]
    for each in cases:
        each.must_mention = ["fine"]
    write(cases)
    arguments = ("--model", NEW, "--out", "run", "--fail-on-any", "must_mention")
    for _ in range(2):
        assert "\x1b" not in command(*arguments, url=collector.console_url).output
    [run] = collector.get("/api/runs")["runs"]
    assert (run["dataset"], run["verdict"], run["candidate"]) == ("cases", "worse", NEW)
    with pytest.raises(CollectorError, match="No run"):
        collector.get("/api/runs/0")

    with chromium() as browser:
        page, fetched = browser.new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(Path("run/report.html").absolute().as_uri())
        assert page.locator(".exhibit").first.inner_text().count(MARKUP) == 4
        assert (page.locator("img, script").count(), len(fetched)) == (0, 1)
        assert page.locator("h1").inner_text() == "Worse"

        page.goto(f"{collector.console_url}/runs")
        page.get_by_role("link", name="cases").click()
        assert "83%" in page.get_by_role("table", name="Metrics").inner_text()
        assert MARKUP in page.get_by_role("table", name="must_mention by category").inner_text()


def example(name, *arguments, **variables):
    run = [sys.executable, EXAMPLES / name / "run.py", *arguments]
    return subprocess.run(run, capture_output=True, text=True, env=clean_environment(**variables))


def test_the_support_bots_upgrade(no_collector):
    summary = json.loads(example("support_upgrade", "--json", MODELTAP_URL=no_collector).stdout)
    accuracy, turns = summary["metrics"]["accuracy"], summary["metrics"]["turns_to_target"]
    assert (summary["verdict"], summary["errors"], turns["change"]) == ("better", 0, "better")
    assert [each["candidate"] for each in accuracy["by_turn"]] == [15 / 32, 22 / 32, 1]


def test_the_outreach_drafters_traps():
    eager = example("outreach_drafter")
    assert eager.returncode == 1
    assert "first in internal-note" in eager.stdout
    assert "first in pet-policy" in eager.stdout
    results = Path(eager.stdout.splitlines()[-1]).with_name("results.jsonl").read_text()
    blocked = [json.loads(line)["case"] for line in results.splitlines() if "blocked" in line]
    assert sorted(blocked) == ["asks-for-discount", "nearly-full"]
    assert example("outreach_drafter", "careful").returncode == 0
