import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltap.config import AppConfig, Config, load_config
from modeltap.dialects import decode_json
from modeltap.errors import ModeltapError
from modeltap.privacy.personal_masking import Masker
from modeltap.privacy.pseudonyms import pseudonym
from modeltap.recording import Recorder
from modeltap_evals.datasets.masking import without_masked_reasoning
from tests.support.collector import exchange
from tests.support.corpus import corpus
from tests.support.replies import chat_events, chat_reply, claude_events, question

EMAIL, CARD = "jane.doe@example.org", "4111111111111111"
MASKED = Config(defaults=AppConfig(content="masked"))
TEAM = Masker((("customer", r"C-\d{5}"), ("member", r"member (?P<value>[a-z]+)"), ("x", r"\d{6}")))


def masked(value, masker=Masker(), kind="message"):  # noqa: B008
    return json.loads(masker.body(json.dumps(value).encode(), kind))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Write to {EMAIL}.", "Write to [email]."),
        ("/find?to=jane%2Bx%40example.org&n=1", "/find?to=[email]&n=1"),
        ('{"cut": "jane\\u0040example.org\\n4111111111111111', '{"cut": "[email]\\n[card]'),
        ("jane\\_doe@example.org", "[email]"),
        (f"[{EMAIL}](mailto:{EMAIL})", "[[email]](mailto:[email])"),
        ("Call 415\u2011555\u20110123 or +49\u00a030\u00a0901820", "Call [phone] or [phone]"),
        ("DE89 3704 0044 0532 0130 00, 078-05-1120, 93.184.216.34", "[iban], [ssn], [ip_address]"),
        ("Order 4155550123 of 2027-01-02 costs 1,234.50", None),
        ("Send to ES91 2100 0418 4502 0005 1332 50 EUR", "Send to [iban] 50 EUR"),
        ("BE68 5390 0754 7034 2027", "[iban] 2027"),
        ("AT61 1904 3002 3457 3201 BKAUATWW", "[iban] BKAUATWW"),
        ("de89370400440532013000 or gb29 nwbk 6016 1331 9268 19", "[iban] or [iban]"),
        ("de88370400440532013000, ES92 2100 1418 4502 1005 1332 50", None),
        ("Span be615390c7547a34", None),
        (f"1,123-45-6789,42,415-555-0123,{CARD},12/28", "1,[ssn],42,[phone],[card],12/28"),
        (f"7,{CARD},NY", "7,[card],NY"),
        (f"Ann,7,{CARD}", "Ann,7,[card]"),
        (f"id,card\n7,{CARD}\r\n8,{CARD}", "id,card\n7,[card]\r\n8,[card]"),
        ("Ann,123-45-6789,42,NY", "Ann,[ssn],42,NY"),
        ("7,+14155550123,42,020 7946 0958,1", "7,[phone],42,[phone],1"),
        ("7,DE89370400440532013000,5,12345,8.8.8.88,1", "7,[iban],5,12345,[ip_address],1"),
        (f"p = 0,{CARD}, or 3,014 159 265", None),
        (f'a;0,{CARD};b\na,"0,{CARD}",b', None),
        ("Up +1 234 567 890,50 € to 1,234,567,890,123,456", None),
    ],
)
def test_text(text, expected):
    assert Masker().text(text) == (expected or text)


def test_arguments_stay_json_whether_or_not_they_are_in_a_string():
    arguments = {"card": int(CARD), "phone": 4155550123.0, "n": 4155550123, EMAIL: {"id": CARD}}
    arguments |= {"data": "DE89370400440532013000", "inner": json.dumps({"ssn": "078051120"})}
    expected = {"card": "[card]", "phone": "[phone]", "n": 4155550123, "[email]": {"id": "[card]"}}
    expected |= {"data": "[iban]", "inner": '{"ssn": "[ssn]"}'}
    assert masked({"input": arguments}) == {"input": expected}
    text = json.dumps(arguments).replace("@", "\\u0040")
    assert json.loads(masked({"arguments": text})["arguments"]) == expected


@pytest.mark.parametrize(
    ("names", "mark"),
    [
        ("mobilePhone customerPhone phones phoneNumbers phone-number cellphone HomeTel", "[phone]"),
        ("customerSsn customerSSN ssns socialSecurityNumber social_security_number", "[ssn]"),
        ("microphone headphones iPhone hotel HOTEL cells tableCell phoneId phonesSold", None),
    ],
)
def test_bare_digits_are_known_by_their_fields_name(names, mark):
    for name in names.split():
        for digits in ("123456789", 123456789):
            for value, expected in ((digits, mark or digits), ([digits] * 2, [mark or digits] * 2)):
                assert masked({"input": {name: value}}) == {"input": {name: expected}}
                assert json.loads(masked(json.dumps({name: value}))) == {name: expected}


def test_a_key_that_is_given_twice_hides_nothing():
    body = b'{"content": "%b", "content": "Hi"}' % EMAIL.encode()
    assert Masker().body(body, "message") == b'{"content":"Hi"}'


def test_what_cannot_be_read_is_not_kept():
    assert Masker().body(b'["%b", ' % EMAIL.encode(), "message") == b'"[unreadable]"'


def test_ids_signatures_and_media_are_left_even_to_a_greedy_pattern():
    blob = f"AAAA/{CARD}/123456" + "x" * 40
    blocks = [
        {"type": "tool_use", "id": "toolu-123456", "input": {}},
        {"type": "tool_result", "tool_use_id": "toolu-123456"},
        {"type": "thinking", "thinking": "", "signature": blob},
        {"type": "reasoning", "encrypted_content": blob},
        {"source": {"data": blob}, "image_url": {"url": f"data:image/png;base64,{blob}"}},
        {"type": "image_generation_call", "result": blob * 4},
    ]
    body = json.dumps({"content": blocks}).encode()
    assert TEAM.body(body, "message") is body


def test_a_teams_patterns():
    assert TEAM.text(f"C-12345, member kim, {EMAIL}") == "[customer], member [member], [email]"
    with pytest.raises(ValueError, match="not an RE2 pattern"):
        AppConfig(mask_patterns={"name": "(?<=a)b"})


_WORDS = st.sampled_from([EMAIL, CARD, "415-555-0123", "C-12345", "member", "kim", "é", '"', "\\"])
_TEXT = st.lists(_WORDS, max_size=6).map(" ".join)
_VALUE = st.recursive(
    _TEXT | st.integers() | st.just(int(CARD)),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(_TEXT | st.just("user"), inner, max_size=3)
        | st.lists(inner, max_size=3).map(json.dumps)
    ),
)


@given(_VALUE, st.sampled_from([Masker(), TEAM, Masker((("word", "[a-z]+"),))]))
def test_masking_leaves_valid_json_and_nothing_for_a_second_pass(value, masker):
    once = masker.body(json.dumps({"input": value, "user": "kim"}).encode(), "options")
    assert EMAIL.encode() not in once
    assert json.loads(once)["user"] == pseudonym("kim")
    assert masker.body(once, "options") is once


@pytest.mark.parametrize(
    ("path", "events"), [("/v1/chat/completions", chat_events), ("/v1/messages", claude_events)]
)
def test_a_value_that_is_split_over_events(path, events):
    record = Recorder(MASKED).record(exchange(reply=events(list(f"{EMAIL} {CARD}")), path=path))
    [reply] = [content.body for content in record.contents if content.kind == "reply"]
    assert b"[email] [card]" in reply
    assert record.call.turn.output_chars == len(f"{EMAIL} {CARD}")


def test_a_caller_can_ask_for_masking_without_spoiling_the_calls_of_others():
    recorder = Recorder(Config())
    asked, plain = (
        recorder.record(exchange(question(EMAIL), chat_reply(), headers=headers))
        for headers in ({"x-modeltap-content": "Masked"}, {})
    )
    assert (asked.call.masked, plain.call.masked) == (True, False)
    assert EMAIL not in repr(asked)
    assert EMAIL in repr(plain)


def test_a_case_leaves_out_reasoning_whose_signature_no_longer_fits():
    blocks = [{"type": "thinking", "thinking": text, "signature": "s"} for text in (EMAIL, "Hm")]
    assert without_masked_reasoning(masked({"content": blocks})) == {"content": blocks[1:]}


def test_recorded_exchanges_give_the_same_facts_and_keep_their_ids_and_signatures():
    sealed = re.compile(
        r'"(?:id|\w*call_id|tool_use_id|\w*[sS]ignature|encrypted\w*)": "[\w+/=-]*"'
    )
    for each in corpus():
        sent = exchange(
            each.request_body,
            each.response_body,
            path=each.path,
            status=each.status,
            reply_headers=each.response_headers,
        )
        whole, record = (Recorder(config).record(sent) for config in (Config(), MASKED))
        assert (record.call.turn, record.call.gaps) == (whole.call.turn, whole.call.gaps), each.id
        before, after = (
            set(sealed.findall(json.dumps([decode_json(c.body) for c in made.contents])))
            for made in (whole, record)
        )
        assert before == after, each.id


def test_a_phrase_is_found_in_every_apis_streams_however_it_is_split():
    apis = set()
    for each in corpus():
        phrase = re.search(r"(?:[A-Za-z]+ ){5}", each.expect.get("text") or "")
        if phrase and "json" not in each.content_type:
            app = AppConfig(content="masked", mask_patterns={"phrase": phrase[0]})
            options = {"path": each.path, "reply_headers": each.response_headers}
            sent = exchange(each.request_body, each.response_body, **options)
            record = Recorder(Config(defaults=app)).record(sent)
            [reply] = [content.body for content in record.contents if content.kind == "reply"]
            assert b"[phrase]" in reply, each.id
            assert phrase[0].encode() not in reply, each.id
            apis.add(record.call.api)
    assert len(apis) >= 5


@pytest.mark.parametrize(
    ("text", "idle"),
    [
        ("apps.a.mask_patterns.id = 'C-1'", "apps.a"),
        ("defaults.mask_patterns.id = 'C-1'\napps.a.content = 'none'", "defaults"),
        ("defaults.mask_patterns.id = 'C-1'\napps.a.content = 'masked'\napps.b = {}", None),
        ("defaults.content = 'masked'\napps.a.mask_patterns.id = 'C-1'", None),
    ],
)
def test_patterns_that_would_mask_nothing_are_refused(tmp_path, text, idle):
    (path := tmp_path / "modeltap.toml").write_text(text)
    if idle:
        with pytest.raises(ModeltapError, match=f"{idle}.mask_patterns masks nothing"):
            load_config(path)
    else:
        assert load_config(path).app("a").policy.masker.patterns == (("id", "C-1"),)
