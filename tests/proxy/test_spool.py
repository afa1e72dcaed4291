"""What the spool counts as dropped is exactly what it does not hold."""

import gc
import resource
import signal
import sys

import pytest

from modeltap import frames
from modeltap.config import Config
from modeltap_proxy.scribe import Recorders
from modeltap_proxy.spool import Ledger, SpoolWriter
from tests.support.collector import exchange
from tests.support.replies import question


@pytest.mark.parametrize(("room", "kept"), [(0, 0), (99, 0), (100, 1), (250, 2), (300, 3)])
def test_a_write_that_is_cut_short_keeps_its_whole_frames(tmp_path, room, kept):
    batch = [letter * 100 for letter in (b"a", b"b", b"c")]
    spool, limits = SpoolWriter(tmp_path, 0, 1 << 20), resource.getrlimit(resource.RLIMIT_FSIZE)
    spool.append([bytes(1 << 18)])
    usual = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(frames.HEADER) + (1 << 18) + room, limits[1]))
    try:
        is_whole = spool.append(batch)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, usual)

    [segment] = tmp_path.glob("*.spool")
    assert segment.read_bytes().rpartition(b"\0")[2] == b"".join(batch[:kept])
    assert (is_whole, Ledger(tmp_path).dropped) == (kept == 3, 3 - kept)


def test_what_a_finished_segment_remembered_is_freed_at_once():
    """The collector of cycles would take hours to come by, as it cannot see those pieces."""
    recorders, config = Recorders(), Config()
    made = [exchange(question(f"Question {number}")) for number in range(2000)]
    gc.disable()
    try:
        recorders.frame(made[0], config)
        before = sys.getallocatedblocks()
        for each in made:
            recorders.frame(each, config)
        held = sys.getallocatedblocks() - before
        recorders.forget()
        assert sys.getallocatedblocks() - before < held / 10
    finally:
        gc.enable()
