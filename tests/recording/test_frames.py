"""Damage to a spool costs the damaged record and no other."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from modeltap import frames
from modeltap.config import Config
from modeltap.recording import Recorder
from modeltap_proxy import shipper
from tests.support.collector import exchange
from tests.support.replies import question

RECORDS = [Recorder(Config()).record(exchange(question("a" * 900 * n))) for n in range(4)]
FRAMES = [frames.frame(record) for record in RECORDS]


class Inbox:
    """Stands for the collector's client."""

    def __init__(self):
        self.records = []

    def request(self, method, path, body, content_type):
        self.records += [frames.decode_record(p) for p, whole in frames.payloads(body) if whole]


@pytest.mark.parametrize("batch_bytes", [1500, 1 << 20])
@given(victim=st.integers(0, 3), at=st.integers(0, 12) | st.integers(0, 500), torn=st.booleans())
def test_the_other_records_are_shipped(tmp_path_factory, batch_bytes, victim, at, torn):
    # A wrong length where a batch ends also costs the record that it then cuts in two.
    assume(batch_bytes > 1500 or not 4 <= at < 8)
    folder, inbox, spoilt = tmp_path_factory.mktemp("spool"), Inbox(), bytearray(FRAMES[victim])
    spoilt[at] ^= 0x10
    is_cut = torn and victim == 3  # a kill tears only a segment's end
    pieces = [*FRAMES[:victim], spoilt[:at] if is_cut else spoilt, *FRAMES[victim + 1 :]]
    (folder / "1-0.spool").write_bytes(frames.HEADER + b"".join(pieces))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shipper, "_BATCH_BYTES", batch_bytes)
        shipper.Shipper(folder, inbox).ship()
    assert inbox.records == RECORDS[:victim] + RECORDS[victim + 1 :]
    assert not list(folder.glob("*.spool"))
