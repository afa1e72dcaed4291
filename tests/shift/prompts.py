"""Made-up system prompts and their fillings, fed straight to a `Library`."""

import random
from datetime import UTC, datetime, timedelta

from modeltap.turns.facts import digest
from modeltap_collector.prompts.library import Library
from modeltap_collector.prompts.templates import plain
from modeltap_collector.prompts.versions import Use

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
RULES = (
    "You are the support assistant of a shop for garden tools.\n"
    "You must always offer a refund when a parcel is late. Keep to 3 sentences.\n"
)
NAMES = [
    "Ada Byron",
    "Bo",
    "Chen Wei",
    "Dr. Okafor",
    "Eve O'Neil",
    "Farid",
    "Grace van Dam",
    "Hiro",
]
_NOUNS = "spade rake hose seed shed glove pot soil mower fence gate lawn pond vine root bulb"
_VERBS = "needs holds covers outlasts replaces protects follows suits"


def sentence(rng):
    nouns = rng.sample(_NOUNS.split(), rng.randint(3, 7))
    return f"The {nouns[0]} {rng.choice(_VERBS.split())} the {' '.join(nouns[1:])}."


def passage(rng):
    """One of 60, so that passages recur as retrieved ones do."""
    own = random.Random(rng.randrange(60))
    return " ".join(sentence(own) for _ in range(own.randint(1, 4)))


def some(rng, form, joint="\n"):
    return joint.join(form.format(n + 1, passage(rng)) for n in range(rng.randint(1, 4)))


# Each fills a template around the rules.
TEMPLATES = {
    "static": lambda rules, rng, at: rules,
    "iso date": lambda rules, rng, at: f"Today is {at:%Y-%m-%d}. {rules}",
    "long date": lambda rules, rng, at: f"{rules}It is {at:%A, %B %d, %Y at %I:%M %p}.",
    "name": lambda rules, rng, at: f"You are talking to {rng.choice(NAMES)}.\n{rules}",
    "login": lambda rules, rng, at: f"{rules}Login: {''.join(rng.sample('abcdefgh', 5))}\nBe kind.",
    "id": lambda rules, rng, at: f"{rules}The order is #{rng.randrange(10**6)}, paid by card.",
    "nonce": lambda rules, rng, at: (
        f"x-anthropic-billing-header: cc_version=2.1; cch={rng.randrange(16**5):05x};\n{rules}"
    ),
    "passages last": lambda rules, rng, at: f"{rules}Context:\n{some(rng, '{1}')}",
    "numbered": lambda rules, rng, at: f"Sources:\n{some(rng, '[{0}] {1}')}\n\n{rules}",
    "tagged": lambda rules, rng, at: (
        f"{rules}<docs>\n{some(rng, '<doc id={0}>{1}</doc>')}\n</docs>\nCite your sources."
    ),
    "everything": lambda rules, rng, at: (
        f"Date: {at:%d %B %Y}\nCustomer: {rng.choice(NAMES)}\n{rules}Notes: {some(rng, '{1}', ' ')}"
    ),
}
EDITS = {
    "word": RULES.replace("always", "never"),
    "number": RULES.replace("3", "5"),
    "added": RULES + "Do not discuss rival shops.\n",
    "removed": RULES.replace(" Keep to 3 sentences.", ""),
}


class Sender:
    """Sends prompts ten minutes apart, each in a new conversation, and keeps their versions."""

    def __init__(self):
        self.library = Library("app")
        self.at = START
        self._sent = []

    def send(self, prompt, name=None, voice=None, keep=True):
        self.at += timedelta(minutes=10)
        text = plain(prompt)
        use = Use(digest(text), self.at, voice or len(self._sent) + 1)
        self.library.make_room()
        self._sent.append([use, self.library.version_of(use, text if keep else None, name)])
        while self.library.news.moves:
            move = self.library.news.moves.pop(0)
            for sent in self._sent:
                is_meant = not move.prompts or sent[0].instructions in move.prompts
                if sent[1] == move.old and is_meant and sent[0].at >= move.since:
                    sent[1] = move.new

    def fill(self, template, rules, rng, times):
        for _ in range(times):
            self.send(TEMPLATES[template](rules, rng, self.at))

    @property
    def versions(self):
        return [version for _, version in self._sent]

    @property
    def rows(self):
        rows = self.library.news.rows
        return {name: row for name, row in rows.items() if not (row.merged_into or row.forgotten)}
