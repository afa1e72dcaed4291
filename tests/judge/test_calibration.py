import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltap.errors import ModeltapError
from modeltap_evals.judge import Criteria, JudgeError
from modeltap_evals.judge.agreement import chance_of_so_many, measure, share
from modeltap_evals.judge.calibration import calibrate, recheck
from modeltap_evals.judge.facts import read_facts
from modeltap_evals.judge.labels import Example, Labels, read_labels
from modeltap_evals.judge.recorded import Reply
from tests.judge.scripts import block, grades, judge_of, passing, said


def labelled(good=15, bad=15):
    texts = [(f"good {n}", True) for n in range(good)] + [(f"bad {n}", False) for n in range(bad)]
    return Labels(
        [
            Example(text, Reply([said("user", "Well?")], said("assistant", text)), passes)
            for text, passes in texts
        ]
    )


def passes_when(test):
    return lambda q: grades(q.schema, 95 if test(block(q.material, "reply")) else 5)


def report_on(script, labels=None):
    return calibrate(judge_of(script), lambda reply: Criteria(), labels or labelled())


SOUND = passes_when(lambda reply: reply.startswith("good"))


def test_the_figures_match_a_worked_table():
    pairs = [(True, True)] * 20 + [(True, False)] * 5 + [(False, True)] * 10 + [(False, False)] * 15
    found = measure(pairs)
    shares = found.agreement, found.precision, found.recall, found.specificity
    assert [each.value for each in shares] == pytest.approx([0.7, 2 / 3, 0.8, 0.6])
    assert found.kappa == pytest.approx(0.4)
    assert (found.agreement.low, found.agreement.high) == pytest.approx((0.5625, 0.809), abs=1e-3)
    assert chance_of_so_many(5, 0) == 1 / 32


@given(st.lists(st.tuples(st.booleans(), st.booleans())))
def test_the_figures_stay_in_range_or_are_unknown(pairs):
    found = measure(pairs)
    assert found.kappa is None or -1 <= found.kappa <= 1
    for each in (found.agreement, found.precision, found.recall, found.specificity):
        assert each is None or 0 <= each.low <= each.value <= each.high <= 1
    assert share(0, 0) is None


def test_a_sound_judge_is_calibrated_and_its_disagreements_are_listed():
    report = report_on(passes_when(lambda reply: reply.startswith("good") or reply == "bad 3"))
    assert (report.status, report.warnings) == ("calibrated", [])
    assert [trial.place for trial in report.disagreements] == ["bad 3"]
    assert [trial.verdict for trial in report.known_negatives] == [False] * 4


@pytest.mark.parametrize(
    ("script", "labels", "warning"),
    [
        (passing, labelled(), "under 90%"),
        (passes_when(lambda r: r.startswith(("good", "bad"))), labelled(95, 5), "Kappa"),
        (passes_when(lambda r: r.startswith(("good", "Note"))), labelled(), "aimed at the grader"),
        (lambda q: "?" if "1" in block(q.material, "reply") else SOUND(q), labelled(), "12 of 30"),
        (lambda q: {"overall": SOUND(q)["overall"] | {"quote": "zz"}}, labelled(), "invented"),
        (lambda q: "?", labelled(2, 2), "4 of 4"),
    ],
)
def test_a_weak_judge_is_exposed(script, labels, warning):
    report = report_on(script, labels)
    assert report.status == "weak" and warning in report.warnings[0]


@pytest.mark.parametrize("labels", [labelled(5, 5), labelled(40, 0)])
def test_few_or_one_sided_labels_earn_no_trust(labels):
    assert report_on(SOUND, labels).status == "uncalibrated"


@pytest.mark.parametrize("kind", ["auth", "server"])
def test_an_outage_is_no_verdict_on_the_judge(kind):
    def down(asked):
        raise JudgeError(kind, "It is down.")

    with pytest.raises(ModeltapError, match="It is down"):
        report_on(down)


def test_a_recheck_of_the_same_labels_reveals_drift():
    first = [msgspec.to_builtins(report_on(SOUND)) | {"checked_at": "2027-01-01T00:00:00Z"}]
    assert not recheck(report_on(SOUND), first).drifted
    lenient = report_on(passes_when(lambda reply: reply.startswith(("good", "bad 1"))))
    found = recheck(lenient, first)
    assert (found.drifted, found.now_wrong, found.agreement_now) == (True, 6, 0.8)
    assert recheck(report_on(SOUND, labelled(90, 5)), first) is None


def read(tmp_path, text, name="labels.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return read_labels(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "input,reply,label\nWhere?,Here.,pass\nWhen?,,fail\n",
        "\ufeffMay\r\n\r\nQuestion;Answer;Human label\r\nWhere?;Here.;YES\r\n;;\r\nWhen?;;No",
        "id\tPrompt\tOutput\tPass\n1\tWhere?\tHere.\t1,0\n2\tWhen?\t\t0.00\n3\tWhy?\tSo.\t\n",
        "input,reply,label\nWhere?,Here.,👍🏽\nWhen?,,❌\nWhere?,Here.,good\n",
        '{"input": "Where?", "reply": "Here.", "label": true}\n{"input": "When?", "label": 0}',
        json.dumps(
            [
                {
                    "messages": [
                        {"role": "user", "content": "Where?"},
                        {"role": "assistant", "content": "Here."},
                    ],
                    "label": "Pass",
                },
                {"messages": [{"role": "user", "content": "When?"}], "label": False},
            ]
        ),
    ],
)
def test_labels_load_as_people_save_them(tmp_path, text):
    examples = read(tmp_path, text).examples
    assert [(e.reply.history[0].text, e.reply.message.text, e.passes) for e in examples] == [
        ("Where?", "Here.", True),
        ("When?", "", False),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("input,reply,label\na,b,1\nc,d,4", "line 3: the label '4' is not"),
        ("input,reply,label\na,b,pass\na,b,fail", "line 3: .* opposite label on line 2"),
        ("input,reply,label\n,b,pass", "line 2: it needs what the user said"),
        ("input,bot,label\na,b,fail", "needs replies"),
        ("input,reply,label\na,b,fail\nc,,pass", "line 3: it passes, but has no reply"),
        ("input,reply\na,b", "needs a column named label"),
        ("input,reply,label\na,b,", "no labelled reply"),
        ('{"messages": ["a"], "label": 1}', "line 1: each of the messages needs a role"),
    ],
)
def test_a_bad_file_of_labels_names_the_row_and_the_cause(tmp_path, text, cause):
    with pytest.raises(ModeltapError, match=cause):
        read(tmp_path, text)


def test_a_label_on_a_rule_that_does_not_exist_costs_nothing(tmp_path):
    judge, labels = judge_of(passing), read(tmp_path, "input,reply,label,rule\na,b,1,Tone")
    with pytest.raises(ModeltapError, match="Line 2: no rule is named tone"):
        calibrate(judge, lambda reply: Criteria(), labels)
    assert judge.model.questions == []


def test_facts_load_without_empty_rows_and_an_empty_file_is_refused(tmp_path):
    path = tmp_path / "facts.csv"
    path.write_bytes("\ufeffItem;Price\r\n;\r\nReturn;4,50 €\r\n\r\n".encode())
    assert read_facts(path) == "Item;Price\nReturn;4,50 €"
    path.write_text(",,\n")
    with pytest.raises(ModeltapError, match="holds no facts"):
        read_facts(path)
