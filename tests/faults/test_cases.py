"""The fault suite at small sizes, and proof that its reconciler can fail."""

import copy
import itertools

import pytest

from benchmarks.faults import scripts
from benchmarks.faults.cases import CASES
from benchmarks.faults.reconcile import Harm, read_books, reconcile
from benchmarks.faults.rig import Layout, Rig, Unavailable
from benchmarks.faults.watch import Sample, gains

QUICK = {name: case for name, case in CASES.items() if case.quick_size}


@pytest.fixture(scope="module")
def usual_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), Layout()) as rig:
        yield rig


@pytest.mark.parametrize("name", QUICK)
def test_callers_and_the_store_agree_after(name, request, tmp_path):
    case = QUICK[name]

    def check(rig):
        rig.faults.clear()
        case.run(rig, case.quick_size)
        verdict = rig.verdict()
        assert not verdict.faults, (verdict, rig.product.log.read_text()[-2000:])
        assert verdict.stored > 0
        assert (verdict.dropped > 0) == (name == "full-disk")

    if case.layout == Layout():
        return check(request.getfixturevalue("usual_rig"))
    try:
        with Rig(tmp_path, case.layout) as rig:
            return check(rig)
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="module")
def balanced(usual_rig):
    """Attempts and books that agree, and one plain call's place in each."""
    load = usual_rig.load
    [*_, plain] = load.play(list(itertools.islice(scripts.conversations(usual_rig.chance), 3)))
    usual_rig.verdict()
    books = read_books(usual_rig.product)
    assert not reconcile(load.attempts, books, Harm()).faults
    return load.attempts, books, plain, next(row for row in books.rows if row.tag == plain.tag)


@pytest.mark.parametrize(
    ("fault", "falsify"),
    [
        ("lost", lambda books, attempt, row: books.rows.remove(row)),
        ("stored twice", lambda books, attempt, row: books.rows.append(row)),
        ("stored but never made", lambda books, attempt, row: vars(row).update(tag="other")),
        ("dropped yet stored", lambda books, attempt, row: vars(books).update(dropped=1)),
        ("counted wrongly", lambda books, attempt, row: books.counted.update(["complete"])),
        ("linked wrongly", lambda books, attempt, row: vars(books).update(linked=0)),
        ("wrong span id", lambda books, attempt, row: vars(row).update(span_id="0" * 16)),
        ("wrong outcome", lambda books, attempt, row: vars(row).update(outcome="error")),
        ("wrong messages", lambda books, attempt, row: row.messages.pop()),
        ("wrong reply", lambda books, attempt, row: vars(row).update(text=scripts.digest("No."))),
        ("unexpected gap", lambda books, attempt, row: row.gaps.append("reply_too_large")),
        ("sent upstream twice", lambda books, attempt, row: vars(attempt).update(deliveries=2)),
        ("calls broken", lambda books, attempt, row: vars(attempt).update(went_as_scripted=False)),
    ],
)
def test_the_reconciler_finds(balanced, fault, falsify):
    attempts, books, attempt, row = copy.deepcopy(balanced)
    falsify(books, attempt, row)
    assert fault in reconcile(attempts, books, Harm()).faults


@pytest.mark.parametrize(("after_its_end", "is_excused"), [(0.01, True), (5, False), (-60, False)])
def test_only_a_kill_close_to_a_call_excuses_its_loss(balanced, after_its_end, is_excused):
    attempts, books, attempt, row = copy.deepcopy(balanced)
    books.rows.remove(row)
    harm = Harm(worker_deaths=[attempt.ended + after_its_end])
    assert ("lost" not in reconcile(attempts, books, harm).faults) == is_excused


@pytest.mark.parametrize("was_answered", [True, False])
def test_a_restart_excuses_only_the_calls_that_no_proxy_answered(balanced, was_answered):
    attempts, books, attempt, _ = copy.deepcopy(balanced)
    attempt.went_as_scripted, attempt.span_id = False, attempt.span_id if was_answered else None
    harm = Harm(closed_doors=[(attempt.started, attempt.ended)])
    assert ("calls broken" in reconcile(attempts, books, harm).faults) == was_answered


def test_callers_notice_bytes_that_are_not_the_scripts(usual_rig, monkeypatch):
    class Changing(list):
        """The provider reads it first, and the caller compares with it afterwards."""

        def __iter__(self):
            yield from self[:]
            self[0] = (self[0][0].replace(b"stop", b"stoq"), self[0][1])

    script = scripts.one_question(usual_rig.chance, headers={"x-modeltap-replay": "1"})
    script.writes = Changing(script.writes)
    monkeypatch.setattr(usual_rig.load, "attempts", [])
    [attempt] = usual_rig.load.play([script])
    assert attempt.is_altered


@pytest.mark.parametrize(
    ("megabytes", "descriptors", "found"),
    [
        (lambda s: 100 + min(s, 400) + 80 * (s % 60 < 5), lambda s: 30 + s % 7, []),
        (lambda s: 100 + s / 10, lambda s: 30, ["megabytes"]),
        (lambda s: 100, lambda s: 30 + s // 20, ["descriptors"]),
    ],
)
def test_a_soak_tells_a_leak_from_filling_caches_and_spikes(megabytes, descriptors, found):
    assert gains([Sample(s, megabytes(s), descriptors(s)) for s in range(1200)]) == found
