"""The list of erasures. It is in the store, and in files that outlast a restore of the store."""

import re
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from modeltap.batches import batched
from modeltap.data_dir import private_folder
from modeltap.errors import ModeltapError
from modeltap.files import replacing
from modeltap.privacy.pseudonyms import stored_forms
from modeltap.recording.headers import label
from modeltap_collector.erasure.marks import Kind, Mark, mark
from modeltap_collector.erasure.subject import Erasure, Subject, SubjectKind
from modeltap_collector.store import Store, each_number, limited_to

FOLDER = "erasures"
# How long a collector may go by what it last read. Alone, it hears of each change at once.
STALE_SECONDS = 1.0
_STALE_SECONDS_ALONE = 30.0
_MARKS_A_QUERY = 200_000
_FILE_NAME = re.compile(r"([0-9a-f]+)-(\d+)\.json")  # its id and its `done`

_STATE = """
SELECT max(e.asked) AS asked, sum(e.asked) + sum(e.done) AS checksum,
    countIf(e.asked > e.done) AS pending, max(e.horizon) AS horizon,
    (SELECT count() FROM doomed_contents) AS doomed
FROM erasures AS e"""
_MARKS_AMONG = f"""
SELECT kind, digest, erasure FROM erased_marks
WHERE digest IN (SELECT {each_number("digests")})"""


class State(Struct, frozen=True):
    asked: int  # when an erasure was last asked for or reopened, in Unix microseconds
    checksum: int
    pending: int
    horizon: datetime  # nothing that starts later is erased
    doomed: int


class _MarkRow(Struct, gc=False):
    kind: Kind
    digest: int
    erasure: str


class _File(Struct):
    erasure: Erasure
    marks: list[Mark]
    version: int = 1

    @property
    def name(self) -> str:
        return f"{self.erasure.id}-{self.erasure.done}.json"


class Register:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._read: tuple[float, State] | None = None
        self._changed_at = 0.0

    def state(self) -> State:
        now, read = time.monotonic(), self._read
        stale = _STALE_SECONDS_ALONE if self.store.embedded else STALE_SECONDS
        if read is None or read[0] <= max(now - stale, self._changed_at):
            with limited_to(None):
                read = self._read = now, self.store.rows(_STATE, type=State)[0]
        return read[1]

    def note_change(self) -> None:
        self._changed_at = time.monotonic()

    def erasures(self, ids: Collection[str] | None = None) -> list[Erasure]:
        """Oldest first."""
        where = "" if ids is None else "WHERE id IN {ids:Array(String)}"
        query = f"SELECT * FROM erasures {where} ORDER BY cutoff"
        return self.store.rows(query, {"ids": list(ids or ())}, type=Erasure)

    def subject(self, erasure: Erasure) -> Subject:
        query = "SELECT kind, digest, erasure FROM erased_marks WHERE erasure = {id:String}"
        rows = self.store.rows(query, {"id": erasure.id}, type=_MarkRow)
        return Subject(erasure, {(row.kind, row.digest) for row in rows})

    def subjects_with(self, marks: Iterable[Mark]) -> list[Subject]:
        """The subjects that have any of these marks, each with those alone."""
        digests = [str(digest) for _, digest in set(marks)]
        found: defaultdict[str, set[Mark]] = defaultdict(set)
        with limited_to(None):
            for batch in batched(digests, _MARKS_A_QUERY):
                some = {"digests": ",".join(batch)}
                for row in self.store.rows(_MARKS_AMONG, some, type=_MarkRow):
                    found[row.erasure].add((row.kind, row.digest))
            return [Subject(each, found[each.id]) for each in self.erasures(found)] if found else []

    def write(self, erasure: Erasure, marks: Iterable[Mark] = ()) -> None:
        with limited_to(None):
            self.store.insert("erased_marks", [_MarkRow(*each, erasure.id) for each in marks])
            self.store.insert("erasures", [erasure])
        self.note_change()

    def ask(self, erasure: Erasure, marks: Iterable[Mark] = ()) -> Erasure:
        """Have an erasure carried out, or carried out again."""
        asked = replace(erasure, asked=max(time.time_ns() // 1000, erasure.asked + 1))
        self.write(asked, marks)
        return asked

    def save_to(self, folder: Path) -> None:
        """Write a file for each erasure that the folder lacks, or has an older state of."""
        saved = _saved(folder)
        for erasure in self.erasures():
            done, old_path = saved.get(erasure.id, (-1, None))
            if erasure.done > done:
                file = _File(erasure, sorted(self.subject(erasure).marks))
                path = private_folder(folder) / file.name
                with replacing(path) as draft:
                    draft.write(msgspec.json.encode(file))
                if old_path:
                    old_path.unlink(missing_ok=True)

    def load_from(self, folder: Path) -> None:
        """Ask again for each erasure of which the store has lost something."""
        asked = {erasure.id: erasure.asked for erasure in self.erasures()}
        for erasure_id, (done, path) in _saved(folder).items():
            if done > asked.get(erasure_id, -1):
                file = _read(path)
                self.ask(replace(file.erasure, done=0), file.marks)


def new_subject(kind: SubjectKind, name: str, app: str | None) -> Subject:
    """One that is not in the register yet."""
    now = datetime.now(UTC)
    erasure = Erasure(
        id=secrets.token_hex(8), kind=kind, only_app=app or "", cutoff=now, horizon=now
    )
    # The label that was stored may be cut short, but a masked one would stand for many people.
    cut = label(name)
    forms = {*stored_forms(name), *(stored_forms(cut) if name.startswith(cut) else ())}
    scope = () if kind == "user" else ("",)
    marks = {mark(kind, *scope, form) for form in forms}
    if kind == "conversation":
        marks |= {mark("label", form) for form in forms}
    return Subject(erasure, marks)


def read_copies(folder: Path) -> dict[str, str]:
    """The files of a copied folder, checked, and by the names that they had before the copying."""
    files = [_read(path) for path in folder.glob("[!.]*.json")]
    if not files:
        raise ModeltapError(f"{folder} holds no erasures: give DATA_DIR/erasures.")
    return {file.name: msgspec.json.encode(file).decode() for file in files}


def _read(path: Path) -> _File:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=_File)
    except (OSError, ValueError) as error:
        raise ModeltapError(f"The erasure in {path} is unreadable: {error}.") from None


def _saved(folder: Path) -> dict[str, tuple[int, Path]]:
    names = ((_FILE_NAME.fullmatch(path.name), path) for path in folder.glob("*.json"))
    found = [(int(name[2]), name[1], path) for name, path in names if name]
    return {erasure_id: (done, path) for done, erasure_id, path in sorted(found)}
