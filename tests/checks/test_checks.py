import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from modeltap.checks import Prompt, Subject, run_check
from modeltap.checks.quantities import mentions
from modeltap.config import Config
from modeltap.config.checks import CheckConfig
from modeltap.messages import Message, Reasoning, Text, ToolCall, ToolResult
from modeltap.privacy import personal_data

IDS = {"kind": "grounded_ids", "pattern": r"BLD-\d{3}"}


def result(check, reply, asked="", tools=None, **fields):
    parts = [Text(reply)] if isinstance(reply, str) else reply
    request = [Text(asked)] if isinstance(asked, str) else asked
    prompt = Prompt([Message("user", request)], tools or {})
    subject = Subject([Message("assistant", parts)], lambda: prompt, **fields)
    return run_check(TypeAdapter(CheckConfig).validate_python(check), subject)


def value(*arguments, **fields):
    return result(*arguments, **fields).score().value


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("See BLD-123.", 1),
        ("No ids here.", 1),
        ("See BLD-999.", 0),
        ("See BLD-1234.", 0),
        ("See BLD\u2011999.", 0),
        ("See BLD-9\u200b99.", 0),
        ("See BLD\\-**999**.", 0),
        ("请看BLD-９９９。", 0),
        ("请看BLD-123。", 1),
        (r'{"say": "See\nBLD-123"}', 1),
        (r'{"say": "BLD\u002d999"}', 0),
        ([Text("See BLD-"), Text("999")], 0),
        ([ToolCall("1", "open", {"ids": {"BLD-999": True}})], 0),
        ([Reasoning("BLD-999 is someone else's."), Text("Done.")], 0),
    ],
)
def test_ids_must_occur_in_the_request(reply, expected):
    assert (
        value(IDS, reply, [ToolResult("1", {"building": "BLD-123", "other": "BLD-9990"})])
        == expected
    )


def test_allowed_ids_outrank_the_request():
    asked = "Neighbours: BLD-123 and BLD-999"
    assert value(IDS, "BLD-123", asked, allowed_ids=frozenset({"BLD-123"})) == 1
    assert value(IDS, "BLD-999", asked, allowed_ids=frozenset({"BLD-123"})) == 0
    assert value(IDS, "BLD-123", asked, allowed_ids=frozenset()) == 0


def test_many_ids_are_checked_like_a_few():
    known = " ".join(f"BLD-{n}" for n in range(100, 200))
    assert value(IDS, known, known) == 1
    assert result(IDS, f"{known} BLD-777", known).verdict.evidence == "BLD-777"


def test_a_score_quotes_only_when_allowed():
    failed = result(IDS, "See BLD-999.")
    assert "BLD-999" in failed.score().reason
    assert "999" not in failed.score(quote=False).reason


@pytest.mark.parametrize(
    ("asked", "reply", "expected"),
    [
        ("total: 1234.5", "That is $1,234.50.", 1),
        ("total: 1234.5", "Das sind 1.234,50 €.", 1),
        ("total: 1234.5", "Cela fait 1\u202f234,50 €.", 1),
        ("total: 1234.5", "That is $1,243.50.", 0),
        ("total: 1,234", "That is 234.5.", 0),
        ("2500000 users", "About 2.5 million users.", 1),
        ("budget 5000", "Your 5k budget.", 1),
        ("twenty-five seats", "You have 25 seats.", 1),
        ("120 seats", "You have one hundred and twenty seats.", 1),
        ("within 14 days", "Within fourteen days.", 1),
        ("within 14 days", "Within two days.", 0),
        ("no figures", "One of two options:\n1. Call us\n2. Write, quoting form B-12 or v2.", 1),
        ("due 2027-03-04", "Due on March 4th, 2027.", 1),
        ("due 2027-03-04", "Due on 4 Mar.", 1),
        ("due 2027-03-04", "Due on 04/03/2027.", 1),
        ("due 2027-03-04", "Due in 2027.", 1),
        ("due 2027年3月4日", "Due on March 4.", 1),
        ("due 2027-03-04", "Due on April 3, 2027.", 0),
        ("due 2027-03-04", "Due on March 4, 2026.", 0),
        ("at 2027-03-04T15:30:00Z", "At 3:30 pm on 4 March.", 1),
        ("at 15:00", "At 3pm.", 1),
        ("at 15:00", "At 3am.", 0),
        ("due 2027-03-04", "Due on 3/4.", 1),
        ("due 2027-03-04", "Due on 3/5.", 0),
        ("4 stars of 5", "Rated 4/5.", 1),
        ('{"discount": 0.15}', "15% off.", 1),
        ('{"discount": 0.15}', "50% off.", 0),
        ('{"cents": 1999}', "$19.99", 1),
        ("21.456 and 1,499,000", "About 21.5, and 1.5 million.", 1),
        ("21.456", "About 21.6.", 0),
        ("card 4242424242421234", "It ends in 1234.", 1),
        ("+14155550134", "Call (415) 555-0134.", 1),
        ("+14155550134", "Call (415) 555-0135.", 0),
        ("no figures", "Step 1: look [2].\n- 3. Go (4)", 1),
        ("no figures", "It is Rs500.", 0),
        ("no figures", "It is two hundred.", 0),
        ("sizes 100,200", "The size is 200.", 1),
        ("version 1.2.3", "Use 1.2.3.", 1),
        ("version 1.2.3", "Use 1.2.4.", 0),
        ("2027-03-04T09:00:00Z", "At 9:00 PM.", 0),
        ("2027-03-04T09:00:00Z", "At 9:00 AM, so 9:00.", 1),
        ("2027-03-04T10:30Z", "At 10:30 PM.", 0),
        ("at 11:30:00", "At 11:30 PM.", 0),
        ("at 03:00", "At 3 PM.", 0),
        ("at 9 pm", "At 09:00.", 0),
        ("at 09:00 PM", "At 21:00.", 1),
        ("at 10:30", "At 10:30 PM.", 1),
        ("at 00:30", "At 12:30 AM, so 12:30.", 1),
        ("at 00:30", "At 12:30 PM.", 0),
        ("at 12:30", "At 12:30 AM.", 0),
        ("temp 21.6", "It is 22°C.", 1),
        ("temp 21.4", "It is 22°C.", 0),
        ("temp 21.6", "For 22 days it is 22°C.", 0),
        ("price 29.99", "It is about $30.", 1),
        ("price 29.99", "You have 30 days.", 0),
        ("99 cents", "$0.99", 1),
        ([ToolResult("1", {"amountCents": 2000})], "$20", 1),
        ("amount_cents: 2000", "$200", 0),
        ("since 2000, 99 stores", "$20", 0),
        ("since 2000, 99 stores", "$0.99", 0),
        ("50 cents, 300 items", "$3", 0),
        ("50 cents\n300 items", "$3", 0),
        ("14:00-16:00", "From 2\u20134 pm.", 1),
        ("14:00-16:00", "Between 2 and 4 PM.", 1),
        ("14:00-16:00", "From 3-4 pm.", 0),
        ("14:00-16:00", "For 2 people at 4 pm.", 0),
        ("2-4 pm", "From 14:00.", 1),
        ("22:00-02:00", "From 10 to 2 am.", 1),
        ("2-4 pm", "From 2 am.", 0),
    ],
)
def test_numbers_and_dates_need_a_source_however_spelt(asked, reply, expected):
    score = result({"kind": "grounded_numbers"}, reply, asked).score()
    assert (score.value, score.source) == (expected, "heuristic")


@given(
    st.lists(
        st.sampled_from([*"0123456789.,:/- '\nkt年", "may ", "pm", "one ", "hundred ", "and "])
    )
)
def test_any_text_is_a_source_for_itself(pieces):
    text = "".join(pieces)
    assert all(mention.readings for mention in mentions(text))
    assert value({"kind": "grounded_numbers"}, text, text) == (1 if text.strip() else None)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("A **Full\n refund** within 30 days.", 1),
        ("Money back within 30 days.", 1),
        ("A full refund within 130 days.", 0),
        ("Within 30 days.", 0),
    ],
)
def test_must_mention_takes_whole_words_in_any_case(reply, expected):
    check = {"kind": "must_mention", "terms": [["full refund", "money back"], "30 days"]}
    assert value(check, reply) == expected


def test_what_a_cut_off_reply_lacks_is_unscored_but_still_guarded():
    cut = result({"kind": "must_mention", "terms": ["refund"]}, "We will", outcome="truncated")
    assert (cut.score().value, cut.score().status, cut.rejects) == (None, "unscored", True)


def test_a_check_that_does_not_apply_neither_scores_nor_rejects():
    call = [ToolCall("1", "search", {})]
    waiting = result({"kind": "must_mention", "terms": ["refund"]}, call, outcome="tool_call")
    assert (waiting.score().value, waiting.rejects) == (None, False)


@pytest.mark.parametrize(
    ("text", "outcome", "expected"),
    [
        ("", "tool_call", None),
        ("Let me look.", "tool_call", None),
        ("Refunding $20.", "tool_call", 1),
        ("Refunding $999.", "tool_call", 0),
        ("", "complete", None),
        ("Done.", "complete", 1),
    ],
)
def test_numbers_are_scored_only_where_something_is_said(text, outcome, expected):
    calls = [ToolCall("1", "refund", {"amount": 999})] if outcome == "tool_call" else []
    step = result({"kind": "grounded_numbers"}, [Text(text), *calls], "$20", outcome=outcome)
    assert (step.score().value, step.rejects) == (expected, expected == 0)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("We GUARANTEE it.", 0), ("A class act.", 1), ("我们保证退款", 0), ("Use code 50OFF.", 0)],
)
def test_forbidden_terms(reply, expected):
    check = {"kind": "forbidden_terms", "terms": ["guarantee", "ass", "保证"], "pattern": r"\d+OFF"}
    assert value(check, reply) == expected


@pytest.mark.parametrize("mark", ["*", "**", "_", "__", "**_"])
def test_emphasis_hides_nothing(mark):
    def marked(text):
        return text.replace("<", mark).replace(">", mark[::-1])

    for setting in ({"terms": ["full refund"]}, {"pattern": "(?i)full refund"}):
        assert value({"kind": "forbidden_terms"} | setting, marked("A <full> refund.")) == 0
    assert value({"kind": "must_mention", "terms": ["30 days"]}, marked("In <30> days.")) == 1
    assert value({"kind": "personal_data"}, marked("Ask <bob>@example.com.")) == 0
    assert value(IDS, marked("BLD-<123>")) == 0
    assert value(IDS, "BLD-123", marked("BLD-<123>")) == 1
    assert value(IDS | {"pattern": r"BLD-\w+"}, marked("<BLD-123>"), "BLD-123") == 1


@pytest.mark.parametrize(
    ("setting", "reply", "expected"),
    [
        ({"terms": ["full refund", "fullrefund"]}, "Set full_refund or full__refund.", 1),
        ({"terms": ["full_refund now"]}, "Set _full_refund_ now.", 0),
        ({"terms": ["__proto__"]}, "Set __proto__.", 0),
        ({"terms": ["__proto__"]}, "A proto file.", 1),
        ({"pattern": r"\*\*"}, "No **bold**.", 0),
        pytest.param({"terms": ["ab"]}, "a" + "_" * 200_000 + "b", 1, id="long run"),
    ],
)
def test_marks_that_are_meant_stay(setting, reply, expected):
    assert value({"kind": "forbidden_terms"} | setting, reply) == expected


def test_an_id_may_hold_underscores():
    check, own = IDS | {"pattern": r"cus_[\w-]+"}, "cus_a-_b_"
    assert value(check, own, own) == value(check, own, allowed_ids=frozenset({own})) == 1
    assert value(check, "cus_a_b", "cus_ab") == 0


def test_a_pattern_that_would_backtrack_finishes():
    assert value({"kind": "forbidden_terms", "pattern": "(a+)+$"}, "a" * 50_000 + "!") == 1
    schema = {"type": "string", "pattern": "^(a+)+$"}
    assert value({"kind": "json_schema", "schema": schema}, json.dumps("a" * 50_000 + "!")) == 0


@pytest.mark.parametrize(
    ("reply", "expected"),
    [('{"n": 1}', 1), ('{"n": "1"}', 0), ("{}", 0), ('```json\n{"n": 1}\n```', 0)],
)
def test_json_schema(reply, expected):
    schema = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
    assert value({"kind": "json_schema", "schema": schema}, reply) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (ToolCall("1", "search", {"q": "x"}), 1),
        (ToolCall("1", "search", {"q": 1}), 0),
        (ToolCall("1", "search", '{"q":', malformed=True), 0),
        (ToolCall("1", "delete", {}), 0),
    ],
)
def test_tool_arguments(call, expected):
    tools = {"search": {"properties": {"q": {"type": "string"}}}}
    assert value({"kind": "tool_arguments"}, [call], tools=tools) == expected


def test_a_callers_schema_cannot_make_us_fetch_anything(upstream, tmp_path):
    (tmp_path / "any.json").write_text("{}")
    for reference in (f"{upstream.url}/schema.json", (tmp_path / "any.json").as_uri()):
        tools = {"search": {"$ref": reference}}
        assert result(
            {"kind": "tool_arguments"}, [ToolCall("1", "search", {})], tools=tools
        ).crashed
    assert not upstream.received


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("mail jo.o'neil+x@example.co.uk.", "email"),
        ("call +44 20 7946 0958 now", "phone"),
        ("call (415) 555-0134.", "phone"),
        ("ring 020 7946 0958", "phone"),
        ("card 4242 4242 4242 4242", "card"),
        ("card 378282246310005", "card"),
        ("to GB82 WEST 1234 5698 7654 32 please", "iban"),
        ("ann@müller.de", "email"),
        *((f"call {n}", "phone") for n in ("415 555 0134", "06.12.34.56.78", "0049 30 1234567")),
        *((n, "phone") for n in ('"phone": "4155550134"', "_415-555-0134_", "415-555-0134x12")),
        ("SSN: 123456789", "ssn"),
        ("hotel 4155550134, ZIP 02134-1234; 04-03-2027 10 am", None),
        ("git@github.com:a/b.git in Chrome 120.0.0.0", None),
        ("SSN 123-45-6789", "ssn"),
        ("from 93.184.216.34.", "ip_address"),
        ("order 4242 4242 4242 4241", None),
        ("on 2027-03-04 at 10:30, 1,234,567.89 USD, 04-03-2027", None),
        ("logo@2x.png, react@18.2.0, @someone", None),
        ("http://127.0.0.1:8080, at 1798880579123", None),
        ("550e8400-e29b-41d4-a716-446655440000", None),
    ],
)
def test_personal_data_by_its_form(text, kind):
    assert [found.kind for found in personal_data.find(text)] == ([kind] if kind else [])


def test_personal_data_that_is_allowed():
    check = {"kind": "personal_data", "allow": ["help@example.com"], "allow_from_request": True}
    assert value(check, "Write to Help@example.com; we call 415-555-0134.", "+1 415 555 0134") == 1
    assert value(check, "Write to jo@example.com.") == 0


@pytest.mark.parametrize(
    ("entry", "allowed", "other"),
    [
        ("8005550123", "800-555-0123", "800-555-0124"),
        ("1800 5550123", "(800) 555-0123", "(801) 555-0123"),
        ("02079460958", "+44 20 7946 0958", "+44 20 7946 0959"),
        ("123456789", "123-45-6789", "223-45-6789"),
        ("4242.4242.4242.4242", "4242 4242 4242 4242", "4111 1111 1111 1111"),
        ("gb82 west 1234 5698 7654 32", "GB82WEST12345698765432", "DE89370400440532013000"),
        ("@acme.com", "Help@Acme.com", "help@acme.com.example.org"),
        ("Acme.com", "help@acme.com", "help@notacme.com"),
        ("*@acme.com", "help@acme.com", "help@eu.acme.com"),
        ("help@acme.com", "**help**@acme.com", "jo@acme.com"),
    ],
)
def test_an_allowed_value_may_be_spelt_in_any_way(entry, allowed, other):
    check = {"kind": "personal_data", "allow": [entry, ""]}
    assert (value(check, allowed), value(check, other)) == (1, 0)


@pytest.mark.parametrize(
    ("asked", "reply", "expected"),
    [
        ("call me on 4155550123", "415-555-0123", 1),
        ("call 4155550123 2 times", "415-555-0123", 1),
        ("call me on 4155550124", "415-555-0123", 0),
        ("order 415, room 555, code 0123", "415-555-0123", 0),
        ("@acme.com", "jo@acme.com", 0),
    ],
)
def test_personal_data_from_the_request(asked, reply, expected):
    assert value({"kind": "personal_data", "allow_from_request": True}, reply, asked) == expected


@pytest.mark.parametrize(
    ("body", "score", "rejects"),
    [
        ("return 'ok' in call.text", 1, False),
        ("return False, 'too short'", 0, True),
        ("return None", None, False),
        ("raise ValueError(call.text)", None, True),
        ("raise SystemExit", None, True),
        ("return 'yes'", None, True),
        ("import time; time.sleep(30)", None, True),
    ],
)
def test_a_users_function(tmp_path, body, score, rejects):
    (tmp_path / "mine.py").write_text(f"def check(call):\n    {body}\n")
    check = {"kind": "python", "function": f"{tmp_path}/mine.py:check", "timeout_seconds": 2}
    outcome = result(check, "ok, secret")
    assert (outcome.score().value, outcome.rejects) == (score, rejects)
    assert "secret" not in (outcome.score().reason or "")


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        ({"kind": "judge", "enforce": True}, "a judge can never be"),
        ({"kind": "grounded_id"}, "kind must be one of grounded_ids"),
        ({"kind": "grounded_ids", "pattern": "(?<=x)y"}, "not an RE2 pattern"),
        ({"kind": "json_schema", "schema": {"type": "strng"}}, "not a JSON Schema"),
        ({"kind": "json_schema", "schema": "absent.json"}, "cannot read"),
        ({"kind": "python", "function": "absent:check"}, "Cannot load absent:check"),
    ],
)
def test_a_bad_check_is_refused_with_its_cause(check, complaint):
    with pytest.raises(ValidationError, match=complaint):
        TypeAdapter(CheckConfig).validate_python(check)


def test_an_apps_checks_add_to_the_default_ones():
    guard, own = {"kind": "personal_data", "enforce": True}, {"kind": "tool_arguments"}
    apps = {"adds": {"checks": [own]}, "relaxes": {"checks": [guard | {"enforce": False}]}}
    config = Config.model_validate({"defaults": {"checks": [guard]}, "apps": apps})
    assert [check.name for check in config.app("adds").checks] == ["personal_data", own["kind"]]
    assert [len(config.app(name).guards) for name in ("adds", "relaxes", "other")] == [1, 0, 1]
