"""How often input shift finds a new topic, how often it cries wolf, and what a check costs.

    python -m benchmarks.topics power INTENTS.jsonl      # the statistic, on many draws
    python -m benchmarks.topics stored INTENTS.jsonl     # stored calls, the deriver, find_shifts
    python -m benchmarks.topics reference INTENTS.jsonl  # the share unlike a reference set
    python -m benchmarks.topics scale INTENTS.jsonl      # an app of 200,000 calls for each trial

Each line of the file has `text`, `intent` and `domain`, as CLINC150 does. Settings were chosen with
seeds 0 and 1, and the first, third, fifth... domain in alphabetical order as the new one.
"""

import argparse
import json
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import NormalDist

import numpy as np

from modeltap.config import Config
from modeltap.turns import Turn
from modeltap_collector.collector import Collector
from modeltap_collector.ingest import CallRow
from modeltap_collector.prompts import routes, timeline
from modeltap_collector.shift.coverage import coverage
from modeltap_collector.shift.novelty import novelty
from modeltap_collector.shift.signals import find_shifts
from modeltap_collector.shift.terms import Bags, packed, words_of

EARLIER, RECENT, EARLIER_DAYS = 3500, 1000, 7
RATES = (0.005, 0.001, 0.0001)
END = datetime.now(UTC).replace(microsecond=0)


class Corpus:
    def __init__(self, path, seed):
        rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
        self.texts = [row["text"] for row in rows]
        self.terms = [packed(words_of(text)) for text in self.texts]
        self.domains, self.intents = (
            np.unique([row[key] for row in rows], return_inverse=True)[1]
            for key in ("domain", "intent")
        )
        self.random = np.random.default_rng(seed)

    def draw(self, domain, share):
        """Earlier and recent messages. Each old intent's popularity moves by about 30%."""
        choose, added = self.random.choice, round(RECENT * share)
        old, new = np.flatnonzero(self.domains != domain), np.flatnonzero(self.domains == domain)
        weights = self.random.lognormal(0, 0.3, self.intents.max() + 1)[self.intents[old]]
        recent = choose(old, RECENT - added, replace=False, p=weights / weights.sum())
        earlier = choose(np.setdiff1d(old, recent), EARLIER, replace=False)
        return earlier, self.random.permutation([*recent, *choose(new, added, replace=False)])


def power(corpus, trials):
    limits = [-NormalDist().inv_cdf(rate) for rate in RATES]
    print("share  new domains  trials  found at a false-alarm setting of", *RATES)
    for share, count in ((0, 4 * trials), (0.05, trials), (0.1, trials // 10)):
        scores = []
        for trial in range(count):
            both = np.concatenate(corpus.draw(trial % 10, share))
            bags = Bags.of([corpus.terms[n] for n in both])
            scores.append(novelty(bags, np.arange(len(both)) >= EARLIER).z)
        for name, part in (("held out", scores[1::2]), ("all", scores)):
            found = (f"{np.mean(np.array(part) > limit):.2%}" for limit in limits)
            print(f"{share:<6.0%} {name:12} {len(part):<7}", *found, flush=True)


def stored(corpus, trials):
    """Each trial is an app of its own. Half of them get a held-out domain."""
    collector = new_collector()
    found = {0: [], 0.05: []}
    for trial in range(trials):
        earlier, recent = corpus.draw(trial % 5 * 2 + 1, share := 0.05 * (trial // 5 % 2))
        add_calls(collector, corpus, app := f"app{trial}", earlier, recent)
        shifts = find_shifts(collector.store, app, "", END, false_alarm_rate=RATES[0])
        found[share].append({finding.signal for finding in shifts.findings})
    for share, signals in found.items():
        for name in ("new_topic", "category_mix"):
            print(f"{share:.0%}: {name} in {sum(name in s for s in signals)} of {len(signals)}")


def reference(corpus, trials):
    print("inputs  true share  estimate (mean, sd)  interval above 0")
    for size in (50, 200, 1000):
        for share in (0, 0.3):
            results = []
            for _ in range(trials):
                domains = corpus.random.choice([1, 3, 5, 7, 9], 2, replace=False)
                order = corpus.random.permutation(len(corpus.texts))
                is_new = np.isin(corpus.domains[order], domains)
                old, new = ([corpus.terms[n] for n in order[side]] for side in (~is_new, is_new))
                traffic = old[size:][: round(2000 * (1 - share))] + new[: round(2000 * share)]
                results.append(coverage([*filter(None, traffic)], [*filter(None, old[:size])]))
            shares, sure = [r.unlike for r in results], np.mean([r.low > 0 for r in results])
            print(f"{size:<7} {share:<11.0%} {np.mean(shares):.1%} {np.std(shares):.1%} {sure:.0%}")


def scale(corpus, apps):
    """Every call opens a conversation, which is the worst case. The derived tables are copied."""
    collector = new_collector()
    store = collector.store
    add_calls(collector, corpus, "seed", *corpus.draw(0, 0))
    each = "toString(intDiv(number, 200000))"
    store.execute(f"""
        INSERT INTO openers WITH (SELECT groupArray(terms) FROM openers) AS known
        SELECT {each}, 'default', now64(6) - (number % 200000) * 12.96, hex(number),
            bitShiftRight(cityHash64(number), 8) AS actor, actor, actor, '',
            known[1 + actor % length(known)]
        FROM numbers({200_000 * apps})""")
    store.execute(f"""
        INSERT INTO topics SELECT toString(number), position, name, terms, weights
        FROM topics CROSS JOIN numbers({apps}) AS apps""")
    store.execute("""
        INSERT INTO sightings SELECT '0', 'default', toString(number % 10),
            toString(intDiv(number, 10000)), intDiv(toUInt32(at), 900),
            now64(6) - intDiv(number, 10) * 900 AS at, at
        FROM numbers(350400)""")

    def check():
        for app in map(str, range(apps)):
            assert len(find_shifts(store, app, "", END, false_alarm_rate=RATES[-1]).judged) == 2

    timed(f"a check of {apps} apps", check)
    month = (END - timedelta(days=30), END)
    timed("a timeline, on a year of sightings", lambda: timeline.changes(store, "0", None, *month))


def timed(name, work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    print(f"{name}: {time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU")


def new_collector():
    collector = Collector(Config(), SCRATCH, "http://127.0.0.1")
    routes.install(collector)
    return collector


def add_calls(collector, corpus, app, earlier, recent):
    ages = [*np.linspace(1 + EARLIER_DAYS, 1.001, len(earlier)), *np.linspace(0.999, 0.001, RECENT)]
    rows = [
        CallRow(
            trace_id="0" * 32,
            span_id=corpus.random.bytes(8).hex(),
            started_at=END - timedelta(days=age),
            duration_seconds=1,
            app=app,
            upstream="openai",
            api="openai-chat",
            operation="chat",
            outcome="complete",
            turn=Turn(opens_task=True, opens_conversation=True),
            preview=corpus.texts[n],
        )
        for n, age in zip([*earlier, *recent], ages, strict=True)
    ]
    collector.store.insert("calls", rows)
    collector.deriver.catch_up()


if __name__ == "__main__":
    runs = {run.__name__: run for run in (power, stored, reference, scale)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run", choices=runs)
    parser.add_argument("intents", type=Path)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seed", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        SCRATCH = Path(folder)
        runs[given.run](Corpus(given.intents, given.seed), given.trials)
