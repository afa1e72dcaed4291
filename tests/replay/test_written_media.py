import pytest

from modeltap.errors import ModeltapError
from modeltap_evals import Variant
from tests.replay.stage import replay
from tests.support.replies import CLAUDE_MODEL, claude_reply
from tests.support.upstream import Answer

ASKED = {"type": "text", "text": "What is it?"}


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def to_anthropic(upstream, *messages):
    upstream.respond = lambda received: Answer(claude_reply())
    config = {"upstreams": {"anthropic": {"url": upstream.url}}}
    replay([{"messages": messages}], Variant(model=CLAUDE_MODEL), config=config)
    return [message["content"] for message in upstream.received[-1].json["messages"]]


def test_images_reach_anthropic_in_their_places(upstream):
    url = f"{upstream.url}/cat.png"
    content = [image(url), ASKED, image("data:image/png;base64,AAAA")]
    result = {"role": "tool", "tool_call_id": "c1", "content": [image(url)]}
    asked, [returned] = to_anthropic(upstream, {"role": "user", "content": content}, result)
    linked = {"type": "image", "source": {"type": "url", "url": url}}
    inline = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert asked == [linked, ASKED, {"type": "image", "source": inline}]
    assert returned["content"] == [linked]


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ({"content": [{"type": "input_audio", "input_audio": {"format": "wav"}}]}, "audio/wav"),
        ({"content": [ASKED, {"type": "file", "file": {"file_id": "f"}}]}, "file"),
        ({"content": [ASKED, {"type": "video_url"}]}, "video_url"),
        ({"content": [image("data:image/svg+xml;base64,AAAA")]}, "image/svg"),
        ({"role": "assistant", "audio": {"id": "a"}}, "audio"),
        ({"role": "system", "content": [image("data:image/png;base64,AAAA")]}, "image/png"),
    ],
)
def test_other_media_is_not_dropped_in_silence(upstream, message, named):
    with pytest.raises(ModeltapError, match=f"cannot be replayed.*{named}"):
        to_anthropic(upstream, {"role": "user"} | message, {"role": "user", "content": "Hi"})
    assert not upstream.received
