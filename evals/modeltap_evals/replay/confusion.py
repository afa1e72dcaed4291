"""Which class was given for which, with each class's precision, recall and specificity."""

from collections import Counter

from msgspec import Struct

_MOST_CLASSES = 30
_REST = "(other)"


class ClassResult(Struct):
    """A rate is None where nothing stands below its line."""

    name: str
    given: list[int]  # of the answers that should be this class, how many were each class
    precision: float | None
    recall: float | None
    specificity: float | None


def confusion(pairs: Counter[tuple[str, str]]) -> list[ClassResult]:
    """`pairs` counts (expected, given). The rarest classes are taken together."""
    expected, given = Counter[str](), Counter[str]()
    for (wanted, got), count in pairs.items():
        expected[wanted] += count
        given[got] += count
    ranked = sorted(expected | given, key=lambda name: (-expected[name], -given[name], name))
    kept = sorted(ranked[:_MOST_CLASSES])
    names = kept + [_REST] * (len(ranked) > len(kept))
    place = {name: number for number, name in enumerate(kept)}
    matrix = [[0] * len(names) for _ in names]
    for (wanted, got), count in pairs.items():
        matrix[place.get(wanted, -1)][place.get(got, -1)] += count
    results = []
    for name, row in zip(kept, matrix, strict=False):
        right, others = pairs[name, name], pairs.total() - expected[name]
        results.append(
            ClassResult(
                name,
                row,
                precision=_rate(right, given[name]),
                recall=_rate(right, expected[name]),
                specificity=_rate(others - (given[name] - right), others),
            )
        )
    if len(names) > len(kept):
        results.append(ClassResult(_REST, matrix[-1], None, None, None))
    return results


def _rate(part: int, whole: int) -> float | None:
    return part / whole if whole else None
