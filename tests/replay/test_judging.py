from pathlib import Path

import pytest

from modeltap.client import Client
from modeltap.config.judge import JudgeConfig
from modeltap.errors import ModeltapError
from modeltap_evals.judge import FakeModel, Judge
from tests.replay.stage import NEW, answering, lines, means, questions, replay, warns
from tests.support.upstream import Answer
from tests.support.waiting import free_port

RULES = {"defaults": {"judge": {"rules": {"polite": "Be polite."}}}}


def fond_of_please(question):
    material = question.material
    if "better" in question.schema["properties"]:
        better = "A" if material.index("Please") < material.index("Scram!") else "B"
        return {"quote": "", "reason": "Politer.", "better": better}
    grade = {
        "quote": "",
        "reason": "Why.",
        "applies": True,
        "score": 90 if "Please" in material else 10,
    }
    return dict.fromkeys(question.schema["properties"], grade)


def judge(script=fond_of_please, model="claude-haiku-4-5"):
    return Judge(FakeModel(script, model), JudgeConfig(upstream="anthropic", model=model))


def test_the_judge_decides_the_verdict_but_never_the_gate(upstream):
    answering(upstream, "Please", "Scram!")
    cases = questions(upstream.url, 12, tone_notes="Warm")
    settings = {"config": RULES, "judge": True, "pairwise": True, "out": Path("run")}
    summary = replay(cases, judge_with=judge(), **settings)
    for name in ("polite", "tone_notes", "overall", "pairwise"):
        assert means(summary, f"judge.{name}") == (1, 0)
    assert (summary.verdict, summary.deterministic_verdict) == ("worse", "inconclusive")
    assert summary.judge_cost_usd > 10 * summary.variants["candidate"].cost_usd
    assert sum("judge" in each for each in lines(summary, "calls")) == summary.judge_calls
    assert warns(summary, "not calibrated")

    second = judge()
    assert replay(cases, judge_with=second, **settings).verdict == "worse"
    assert not second.model.questions


def test_a_judge_that_fails_gives_errors_and_no_scores(upstream):
    answering(upstream)
    summary = replay(questions(upstream.url, 4), judge_with=judge(lambda _: '{"over'), judge=True)
    assert (summary.verdict, summary.errors_by_class) == ("void", {"grader": 8})
    assert summary.deterministic_verdict == "inconclusive"
    assert not [name for name in summary.metrics if name.startswith("judge")]


def test_a_judge_that_passes_an_empty_answer_is_flagged(upstream):
    answering(upstream)
    lenient = judge(lambda _: {"overall": {"quote": "", "reason": "Fine.", "score": 95}})
    summary = replay(questions(upstream.url, 3), judge_with=lenient, judge=True)
    assert warns(summary, "judge.overall passes an empty answer")


def test_a_model_does_not_judge_itself(upstream):
    with pytest.raises(ModeltapError, match="its own model"):
        replay(questions(upstream.url, 1), judge_with=judge(model=NEW), pairwise=True)
    assert not upstream.received


def test_a_collector_that_refuses_is_a_warning_and_one_that_is_away_is_none(upstream):
    answering(upstream)
    provider, refusal = upstream.respond, Answer({"error": "Not with this token."}, 403)
    upstream.respond = lambda got: refusal if got.path.startswith("/api/") else provider(got)
    refused, away = (
        replay(questions(upstream.url, 2), judge_with=judge(), client=Client(url), judge=True)
        for url in (upstream.url, f"127.0.0.1:{free_port()}")
    )
    assert [each for each in refused.warnings if each not in away.warnings] == [
        "The judge went without default's drawn rules. Not with this token.",
        "The judge's calibration was not looked up. Not with this token.",
        "The run was not posted to the collector. Not with this token.",
    ]
    assert not warns(away, "collector")


def test_a_judge_whose_alias_turns_out_to_be_the_model_is_not_paid_for_each_turn(upstream):
    answering(upstream, "Please", "Scram!")
    alias = Judge(FakeModel(fond_of_please, NEW), JudgeConfig(upstream="openai", model="ours"))
    replay(questions(upstream.url, 6), judge_with=alias, pairwise=True, concurrency=1)
    assert len(alias.model.questions) == 1
