"""Headers with which a caller asks for less to be recorded."""

from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer


def test_a_replayed_call_is_relayed_and_not_recorded(product, upstream):
    upstream.respond = lambda received: Answer(chat_reply())
    path = "/app/replayed/openai/v1/chat/completions"
    assert product.send(path, question(), {"x-modeltap-replay": "1"}).status == 200
    product.call_of(product.send(path, question()))
    assert product.get("/api/calls", app="replayed")["total"] == 1


def test_a_caller_can_keep_its_own_text_out(product, upstream):
    upstream.push(Answer(chat_reply()))
    response = product.send(
        "/openai/v1/chat/completions", question(), {"x-modeltap-content": "none"}
    )
    call = product.call_of(response)
    assert (call["text"], call["messages"], call["preview"]) == (None, None, "")
    assert call["output_tokens"] == 5
