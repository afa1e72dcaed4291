"""Counts what a dataset holds, and says what would make its results mislead."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from modeltap import figures
from modeltap.models.check import check_model
from modeltap_evals.case import Case, Expectations

FEWEST_CONVERSATIONS = 30
ONE_SIDED_SHARE = 0.9
STALE_AGE = timedelta(days=90)
_FEWEST_FOR_SHARES = 5


@dataclass
class Survey:
    cases: int = 0
    conversations: set[str] = field(default_factory=set)
    categories: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    expected_from: Counter[str] = field(default_factory=Counter)
    models: Counter[str] = field(default_factory=Counter)  # whose answers nobody has checked
    masked: Counter[str] = field(default_factory=Counter)
    recorded_at: list[datetime] = field(default_factory=list)
    ids_only: int = 0
    _edited: int = 0

    def add(self, case: Case) -> None:
        self.cases += 1
        self.conversations.add(case.conversation)
        self.ids_only += case.ids_only
        if case.masked:
            self.masked.update(case.masked)
        if case.category:
            self.categories[case.category] += 1
        for label in [turn.label or case.label for turn in case.turns] or [case.label]:
            if label:
                self.labels[label] += 1
        if when := case.recorded_at:
            self.recorded_at.append(when if when.tzinfo else when.replace(tzinfo=UTC))
        source = case.expected_from
        if source and source.by == "model":
            self.expected_from[source.model or "a model"] += 1
            self.models[source.model or ""] += 1
            self._edited += case.is_recorded and any(map(has_expectations, (case, *case.turns)))
        elif source:
            self.expected_from["a person" if source.by == "person" else "a person's check"] += 1

    def warnings(self, models: Collection[str] = ()) -> list[str]:
        found = []
        if (count := len(self.conversations)) < FEWEST_CONVERSATIONS:
            found.append(
                f"The set is tiny: with {figures.plural(count, 'conversation')}, only a very large "
                f"difference can show. Aim for {FEWEST_CONVERSATIONS} at least, and 100 if you can."
            )
        for label, count in self.labels.most_common(1):
            if (share := _share(count, self.labels.total())) >= ONE_SIDED_SHARE:
                found.append(
                    f"The set is one-sided: {share:.0%} of its labels are {label}, so always "
                    "answering that scores well. Add cases where it is wrong."
                )
        for category, count in self.categories.most_common(1):
            if len(self.categories) > 1 and (share := _share(count, self.cases)) >= ONE_SIDED_SHARE:
                found.append(f"The set is one-sided: {share:.0%} of its cases are in {category}.")
        old = sum(when < datetime.now(UTC) - STALE_AGE for when in self.recorded_at)
        if old * 2 > self.cases:
            found.append(
                f"The set is stale: {old:,} of its {figures.plural(self.cases, 'case')} are over "
                f"{STALE_AGE.days} days old. `modeltap shift --reference` compares it with traffic."
            )
        rivals = [own for own in self.models if own and any(_is_same(own, each) for each in models)]
        if rivals:
            cases = figures.plural(sum(self.models[own] for own in rivals), "case")
            found.append(
                f"The answers of {cases} came from a model under comparison "
                f"({', '.join(sorted(rivals))}), so agreement with them favours it."
            )
        if self._edited:
            found.append(
                f"Expectations were added to {figures.plural(self._edited, 'recorded case')} whose "
                'expected_from still names a model. If a person did, make it {"by":"person"}.'
            )
        return found


def has_expectations(entry: Expectations) -> bool:
    return any(getattr(entry, name) for name in Expectations.__struct_fields__)


def _share(count: int, total: int) -> float:
    return count / total if total >= _FEWEST_FOR_SHARES else 0


def _is_same(one: str, other: str) -> bool:
    """An alias and its snapshot are one model."""
    return one == other or "match" in (
        check_model(one, other).result,
        check_model(other, one).result,
    )
