"""An app's topics: clusters of its first messages, each named by its own words.

Topics are only ever added, so that a name keeps its meaning.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from modeltap_collector.shift.terms import Bags, Flags, Floats, Hashes, Ints, packed, term_of
from modeltap_collector.store import Store
from modeltap_collector.words import fold

MAX_TOPICS = 100
LEARN_FROM = 400  # distinct messages that fit no topic
NO_TOPIC = -1
_CLUSTERS = 16
_ROUNDS = 8
_SMALLEST_TOPIC = 10
_TERMS_A_TOPIC = 25
_NAME_WORDS = 3
_LONGEST_PHRASE, _PHRASE_SHARE = 12, 0.8
_LEAST_FIT = 0.06
_COHESION = 0.35  # the share of a cluster that must have its leading word
# English gets this help; in any language, common words weigh little.
_FILLER = """a about all also am an and any anything are as at be been but by can could d did do
does don for from get give go going had has have hello help here hey hi how i if in is it just
know let like ll m make many may me more much my need no not now of ok on one or our out please
re s see should so some something t tell than thank that the their them then there these they
this to up us ve want was way we were what when where which who why will with would you your"""
_FILLER_TERMS = np.array([term_of(word) for word in _FILLER.split()], np.uint32)


class Topic(Struct):
    app: str
    position: int
    name: str
    terms: list[int]
    weights: list[float]


class Topics:
    def __init__(self, app: str, known: Sequence[Topic] = ()) -> None:
        self._app = app
        self._strays: dict[bytes, list[str]] = {}
        self._index(list(known))

    @classmethod
    def load(cls, store: Store, app: str) -> "Topics":
        query = "SELECT * FROM topics WHERE app = {app:String} ORDER BY position"
        return cls(app, store.rows(query, {"app": app}, type=Topic))

    def assign(self, bags: Bags) -> Ints:
        """Each message's position in `known`, or `NO_TOPIC`."""
        if not self.known:
            return np.full(bags.size, NO_TOPIC)
        places = np.searchsorted(self._terms, bags.vocabulary).clip(max=len(self._terms) - 1)
        entries = np.flatnonzero((self._terms[places] == bags.vocabulary)[bags.term])
        place, width = places[bags.term[entries]], len(self.known)
        cells = bags.message[entries] * width + self._owners[place]
        fits = np.bincount(cells, self._weights[place], bags.size * width).reshape(-1, width)
        lengths = np.bincount(bags.message, minlength=bags.size)
        return np.where(fits.max(1) > _LEAST_FIT * np.sqrt(lengths), fits.argmax(1), NO_TOPIC)

    def names(self, bags: Bags) -> list[str]:
        """Each message's topic, or "" where none fits."""
        names = [*(topic.name for topic in self.known), ""]
        return [names[position] for position in self.assign(bags).tolist()]

    def learn(self, strays: Iterable[tuple[bytes, list[str]]]) -> list[Topic]:
        """Take the terms and words of messages that fit no topic, and give any topics added."""
        if len(self.known) >= MAX_TOPICS:
            return []
        self._strays.update(strays)
        if len(self._strays) < LEARN_FROM:
            return []
        messages, self._strays = list(self._strays.values()), {}
        topics, before = list(self.known), len(self.known)
        spelling = spellings(messages)
        for terms, weights in _clusters(Bags.of([packed(words) for words in messages])):
            name = name_of([spelling[term] for term in terms])
            if len(topics) < MAX_TOPICS and all(topic.name != name for topic in topics):
                topics.append(Topic(self._app, len(topics), name, terms, weights))
        self._index(topics)
        return topics[before:]

    def _index(self, topics: list[Topic]) -> None:
        """A term speaks for the one topic in which it weighs most."""
        self.known = topics
        terms = np.array([term for topic in topics for term in topic.terms], np.uint32)
        weights = np.array([weight for topic in topics for weight in topic.weights])
        owners = np.repeat(np.arange(len(topics)), [len(topic.terms) for topic in topics])
        order = np.argsort(-weights, kind="stable")
        self._terms, first = np.unique(terms[order], return_index=True)
        self._weights, self._owners = weights[order][first], owners[order][first]


def is_filler(terms: Hashes) -> Flags:
    return np.isin(terms, _FILLER_TERMS)


def spellings(messages: Iterable[Sequence[str]]) -> dict[int, str]:
    """The commonest word for each term."""
    counts = Counter(word for words in messages for word in words)
    return {term_of(word): word for word, _ in reversed(counts.most_common())}


def name_of(ranked_words: Sequence[str]) -> str:
    """The leading words. Pairs of characters that overlap are joined up again."""
    parts: list[str] = []
    for word in ranked_words[: 3 * _NAME_WORDS]:
        for position, part in enumerate(parts if _is_pair(word) else ()):
            if part[-1] == word[0] or part[0] == word[1]:
                parts[position] = part + word[1] if part[-1] == word[0] else word[0] + part
                break
        else:
            parts.append(word)
    return ", ".join(parts[:_NAME_WORDS])


def name_from(ranked_words: Sequence[str], texts: Sequence[str]) -> str:
    """The leading words. A pair of characters grows to the phrase that most of its uses share."""
    runs = [run for text in texts for run in fold(text).replace("  ", "").split()]
    parts: list[str] = []
    for word in ranked_words:
        if len(parts) == _NAME_WORDS:
            break
        if not _is_pair(word):
            parts.append(word)
        elif not any(word in part for part in parts):
            phrase = _phrase(word, [run for run in runs if word in run])
            if not any(phrase[n : n + 2] in part for n in range(len(phrase) - 1) for part in parts):
                parts.append(phrase)
    return ", ".join(parts)


def _is_pair(word: str) -> bool:
    return len(word) == 2 and word[0] >= "\u0e00"


def _phrase(phrase: str, runs: Sequence[str]) -> str:
    while len(phrase) < _LONGEST_PHRASE:
        longer = Counter(
            run[start : start + len(phrase) + 1]
            for run in runs
            if (at := run.find(phrase)) >= 0
            for start in (at - 1, at)
            if 0 <= start < len(run) - len(phrase)
        )
        best, uses = max(longer.items(), key=lambda pair: pair[1], default=("", 0))
        if uses < max(_PHRASE_SHARE * len(runs), 2):
            break
        phrase = best
    return phrase


def _clusters(bags: Bags) -> Iterable[tuple[list[int], list[float]]]:
    """The leading terms and their weights, for each cluster that holds together."""
    usable = (bags.counts() >= 3) & ~is_filler(bags.vocabulary)
    vocabulary, entries = bags.vocabulary[usable], usable[bags.term]
    vectors = np.zeros((bags.size, len(vocabulary)))
    columns = (np.cumsum(usable) - 1)[bags.term[entries]]
    vectors[bags.message[entries], columns] = bags.unit_weights()[entries]
    vectors = _unit(vectors[vectors.any(1)])
    if len(vectors) < _SMALLEST_TOPIC:
        return
    # Starting from the heaviest words, rather than at random, makes a replay find the same topics.
    centres = np.zeros((min(_CLUSTERS, len(vocabulary)), len(vocabulary)))
    unclaimed = np.ones(len(vectors), bool)
    for centre in centres:
        seed = vectors[unclaimed].sum(0).argmax()
        centre[seed] = 1
        unclaimed &= vectors[:, seed] == 0
    for _ in range(_ROUNDS):
        fits = vectors @ centres.T
        nearest = np.where(fits.max(1) > 0.15, fits.argmax(1), NO_TOPIC)
        centres = _unit((nearest == np.arange(len(centres))[:, None]) @ vectors)
    for position, centre in enumerate(centres):
        members = vectors[nearest == position] > 0
        leading = np.argsort(-centre, kind="stable")[:_TERMS_A_TOPIC]
        if len(members) >= _SMALLEST_TOPIC and members[:, leading[0]].mean() >= _COHESION:
            leading = leading[members[:, leading].sum(0) > 1]
            yield vocabulary[leading].tolist(), centre[leading].round(4).tolist()


def _unit(vectors: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)
