import pytest

from modeltap.call import hashes_of
from modeltap.config import AppConfig, Config
from modeltap.privacy.content_policy import ContentPolicy
from modeltap.recording import Recorder
from modeltap_collector.content_rules import ContentRules
from tests.support.collector import exchange
from tests.support.replies import chat_reply, question


def settings(share, content="full"):
    return Config(defaults=AppConfig(content=content, content_sample=share))


def conversation(number, headers=None):
    """Three calls. All conversations share the system prompt and the later messages."""
    messages = [{"role": "system", "content": "Be brief, says boss@example.org."}]
    for text in (f"Question {number} of jane@example.org", "Why?", "Thanks"):
        messages.append({"role": "user", "content": text})
        yield exchange(question(messages=messages), chat_reply("Because."), headers=headers)
        messages.append({"role": "assistant", "content": "Because."})


def kept_by(record, conversations=200):
    """The numbers of the conversations that are kept, each of which must be whole."""
    kept, sent = set(), set()
    for number in range(1, conversations):
        records = list(map(record, conversation(number, {"x-modeltap-user": "u@example.org"})))
        [is_kept] = {each.call.content_kept for each in records}
        for each in records:
            sent.update(content.hash for content in each.contents)
            assert set(hashes_of(each.call)) <= sent
            assert each.call.not_sampled != is_kept
            assert is_kept or not (each.contents or list(hashes_of(each.call)))
        kept |= {number} if is_kept else set()
    return kept


def at_the_collector(sender, collector):
    recorder, rules = Recorder(sender), ContentRules(collector)

    def record(each):
        records = rules.admit([recorder.record(each)])
        rules.note_stored(records)
        return records[0]

    return record


def test_every_process_keeps_the_same_whole_conversations():
    kept = kept_by(Recorder(settings(0.3)).record)
    assert 40 < len(kept) < 80
    assert 1 not in kept  # so the first that is kept leans on what a dropped one brought
    assert kept_by(Recorder(settings(0.3, "masked")).record) == kept
    assert kept_by(at_the_collector(Config(), settings(0.3, "masked"))) == kept
    assert kept_by(at_the_collector(settings(0.6, "masked"), settings(0.3))) == kept
    assert kept < kept_by(Recorder(settings(0.6)).record)
    workers = [Recorder(settings(0.3)) for _ in range(2)]
    assert kept_by(lambda each: workers[int(each.span_id, 16) % 2].record(each)) == kept


@pytest.mark.parametrize("header", ["x-modeltap-conversation", "x-claude-code-session-id"])
def test_a_named_conversation_is_whole_whatever_its_history(header):
    recorder, fates = Recorder(settings(0.5)), set()
    for name in range(20):
        bodies = [question(f"Turn {n}", previous_response_id=n and f"resp_{n}") for n in range(5)]
        calls = [recorder.record(exchange(b, headers={header: str(name)})).call for b in bodies]
        [fate] = {call.content_kept for call in calls}
        fates.add(fate)
    assert fates == {True, False}


def test_a_call_whose_conversation_cannot_be_told_keeps_no_text():
    body = {"model": "gpt-4o-mini", "input": "Go on", "previous_response_id": "resp_1"}
    call = Recorder(settings(0.999)).record(exchange(body, {}, path="/v1/responses")).call
    assert (call.content_kept, call.not_sampled) == (False, True)


def test_what_one_caller_withheld_is_sent_with_the_next_call_that_has_it():
    recorder = Recorder(Config())
    assert not recorder.record(exchange(headers={"x-modeltap-content": "none"})).contents
    record = recorder.record(exchange())
    assert {content.hash for content in record.contents} == set(hashes_of(record.call))


@pytest.mark.parametrize("content", ["full", "masked", "none"])
@pytest.mark.parametrize("share", [1, 0.25, 1e-5, 0])
def test_a_setting_reaches_a_proxy_in_a_header(content, share):
    policy = settings(share, content).defaults.policy
    assert ContentPolicy.of_header(policy.as_header()) == policy


@pytest.mark.parametrize("gap", [",", ", ", "; ", " "])
def test_the_words_of_the_header_may_be_parted_in_any_usual_way(gap):
    asked = ContentPolicy.of_header(f"Masked{gap}sample = 0.1")
    assert asked == settings(0.1, "masked").defaults.policy


@pytest.mark.parametrize("asked", ["maskd", "off", '"none"', "sample=0%", "sample=10", "masked, x"])
def test_a_wish_that_is_not_understood_keeps_no_text(asked):
    record = Recorder(Config()).record(exchange(headers={"x-modeltap-content": asked}))
    assert (record.contents, record.call.outcome) == ([], "complete")
