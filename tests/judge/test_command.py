"""`modeltap serve` with a judge, and `modeltap judge`."""

import json

import pytest
from click.testing import CliRunner

from modeltap.config import Config
from modeltap_cli.main import main
from modeltap_cli.serving import judging
from modeltap_collector.api import ApiError
from tests.judge.scripts import JUDGE, block, chat_verdict, grades, scores_of, talk
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually, free_port

RULES = {"topic": "", "tone": "warm", "rules": [{"name": "brief", "text": 'Be "brief".'}]}


def settings(upstream):
    return (
        f'[upstreams.own]\nurl = "{upstream.url}"\n[judge]\nupstream = "own"\nmodel = "gpt-4.1"\n'
        "[apps.shop.judge]\nsample = 1\n"
    )


def sound(schema, material):
    if "rules" in schema["properties"]:
        return RULES
    return grades(schema, 95 if block(material, "reply").startswith("good") else 5)


@pytest.mark.long
def test_serve_judges_in_the_background_and_keeps_a_verdict_that_comes_as_it_stops(
    make_product, upstream
):
    def respond(received):
        if received.json["model"] != "gpt-4.1":
            return Answer(chat_reply("good day"))
        body = json.dumps(chat_verdict(received, sound)).encode()
        return Answer(steps=[1.5, body], headers={"Content-Type": "application/json"})

    upstream.respond = respond
    product = make_product(settings(upstream)).start()
    reply = product.send("/app/shop/openai/v1/chat/completions", question())
    eventually(lambda: len(upstream.received) == 2, 90)
    assert product.stop() == 0
    assert f"100% of the conversations of the app shop to gpt-4.1 at {upstream.url}" in (
        product.log.read_text()
    )
    (product.folder / "modeltap.toml").write_text(f"{JUDGE}[apps.shop.judge]")
    product.start()  # now without its key
    [score] = product.call_of(reply)["scores"]
    assert (score["name"], score["value"]) == ("judge.overall", 95)
    assert product.get("/api/calls")["total"] == 1
    eventually(lambda: "key in ANTHROPIC_API_KEY, which is not set." in product.log.read_text())
    assert "the judge" not in product.children()
    assert product.send("/openai/v1/chat/completions", question()).status == 200


def test_no_judge_starts_until_an_app_has_one():
    judge = {"upstream": "openai", "model": "m"}
    assert judging.plan(Config.model_validate({"judge": judge})) == (False, [])
    private = {"judge": judge, "apps": {"a": {"content": "none", "judge": {}}}}
    assert judging.plan(Config.model_validate(private)) == (
        False,
        ["The judge is off for the app a, which keeps no content."],
    )


@pytest.fixture
def shop(make_collector, upstream, tmp_path):
    upstream.respond = lambda received: Answer(chat_verdict(received, sound))
    collector = make_collector(settings(upstream))
    (tmp_path / "modeltap.toml").write_text(settings(upstream))
    variables = {
        "MODELTAP_URL": collector.console_url,
        "MODELTAP_CONFIG": str(tmp_path / "modeltap.toml"),
    }

    def run(*arguments):
        result = CliRunner().invoke(main, ["judge", *map(str, arguments)], env=variables)
        assert result.exit_code == 0, (result.output, result.exception)
        return result.stdout

    return collector, run


def test_rules_marks_calibration_and_recheck(shop, upstream, tmp_path):
    collector, run = shop
    calls = collector.add(
        *(talk("shop", text, system="Be brief and warm.", age=9000) for text in ("good", "bad")),
        talk("shop", "good one", system="Be brief and warm."),
    )
    collector.derive()
    assert run("backfill", "--since", "1h") == "Replies: 1 scored.\n"

    def standing():
        return {score["calibration"] for score in scores_of(collector, calls[2]).values()}

    printed = run("rules")
    (tmp_path / "rules.toml").write_text(printed)
    assert run("rules", "--set", tmp_path / "rules.toml") == printed.replace("drawn", "edited")

    for call, value in zip(calls, (1, 0), strict=False):
        collector.post("/api/feedback", {"id": call.span_id, "name": "mark", "value": value})
    report = json.loads(run("calibrate", "--json"))
    assert (report["labels"], report["agreement"]["value"]) == (2, 1)
    assert standing() == {"uncalibrated"}

    rows = [f"Well?,{word} {n},{word}" for word in ("good", "bad") for n in range(10)]
    (tmp_path / "labels.csv").write_text("\n".join(["input,reply,label", *rows]))
    assert "is calibrated, on 20 labels" in run("calibrate", tmp_path / "labels.csv")
    assert standing() == {"calibrated"}

    upstream.respond = lambda received: Answer(chat_verdict(received, lambda s, _: grades(s)))
    assert "The judge has drifted" in run("calibrate", tmp_path / "labels.csv")
    assert standing() == {"weak"}
    assert "weak" in run("status")
    assert collector.metric("judge_agreement_ratio", app="shop") == 0.5
    assert collector.metric("judge_cost_usd_total", purpose="calibration") > 0


def test_edited_rules_that_the_collector_refuses_are_an_error(shop, monkeypatch, tmp_path):
    def refuse(store, given):
        raise ApiError(403, "This token may not review.")

    collector, run = shop
    collector.add(talk("shop", "good", system="Be brief and warm."))
    collector.derive()
    run("rules", "--draw")
    (tmp_path / "rules.toml").write_text('short = "Be short."')
    monkeypatch.setattr("modeltap_collector.judging.rules.save_rules", refuse)

    options = ["--url", collector.console_url, "--config", str(tmp_path / "modeltap.toml")]
    result = CliRunner().invoke(
        main, ["judge", "rules", "--set", str(tmp_path / "rules.toml"), *options]
    )

    assert (result.exit_code, result.output) == (1, "Error: This token may not review.\n")


def test_a_backfill_that_could_not_ask_does_not_say_that_none_waited(upstream, tmp_path):
    (tmp_path / "modeltap.toml").write_text(settings(upstream))
    options = ["--url", f"127.0.0.1:{free_port()}", "--config", str(tmp_path / "modeltap.toml")]
    result = CliRunner().invoke(main, ["judge", "backfill", "--since", "1h", *options])
    assert (result.exit_code, result.stdout) == (1, "")
    assert "No collector answers" in result.stderr
