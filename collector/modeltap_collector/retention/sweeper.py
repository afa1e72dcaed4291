"""Carries out the rules of `tables.py`. A sweep that dies on the way is safe to redo."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

from modeltap.batches import batched
from modeltap.config import Config
from modeltap_collector.retention import tables
from modeltap_collector.retention.cutoffs import NEVER, Cutoffs
from modeltap_collector.retention.tables import Follower, Rule
from modeltap_collector.store import Store, StoreUnavailable, Where
from modeltap_collector.store.parts import active_parts, drop_partition, mutate

log = logging.getLogger(__name__)

# The embedded engine cannot run a subquery in a mutation, so keys are read first and spelt out.
_KEYS_AT_ONCE = 100_000
# Mutations that are waited for together. A stop waits for them, and their old parts take room.
_PARTITIONS_AT_ONCE = 8


class Sweeper:
    def __init__(self, store: Store) -> None:
        self.is_stopped = False  # set it to end a long sweep at its next step
        self._store = store
        self._cutoffs: tuple[Cutoffs, Cutoffs] | None = None
        # A part never changes, so one that was swept needs no look until the cutoffs move.
        self._swept: defaultdict[str, set[str]] = defaultdict(set)
        self._parts: defaultdict[str, set[str]] = defaultdict(set)
        self._changed: Counter[str] = Counter()

    def sweep(self, config: Config, today: date) -> Counter[str]:
        """Gives the number of rows that were cleared or deleted, by table."""
        content, figures = Cutoffs.of_content(config, today), Cutoffs.of_figures(config, today)
        self._changed = Counter()
        if content.latest == NEVER:
            return self._changed
        if self._cutoffs != (content, figures):
            self._cutoffs = content, figures
            self._swept.clear()
        started, self._parts = time.monotonic(), defaultdict(set)
        for part in active_parts(self._store):
            self._parts[part.table].add(part.name)

        # This frees the most room, and the rewrites that follow need some.
        self._apply([tables.CONTENTS], content)
        # These need the calls to find their rows.
        for day in self._days_with_due_text(content):
            for follower in tables.WITH_CALL_TEXT:
                self._follow(follower, day, content)
        if figures.latest != NEVER:
            self._apply(tables.FIGURES, figures)
        self._apply((tables.CALL_TEXT, *tables.OTHER_TEXT), content)

        self._swept = self._parts
        if self._changed:
            rows = ", ".join(f"{table} {count:,}" for table, count in self._changed.items())
            log.info("Retention took %.1f s. Rows expired: %s.", time.monotonic() - started, rows)
        return self._changed

    def _apply(self, rules: Iterable[Rule], cutoffs: Cutoffs) -> None:
        for rule in filter(self._has_news, rules):
            where = self._due(rule, cutoffs)
            found = self._partitions(rule.table, where, self._swept[rule.table])
            # A partition goes whole only where no record that is still wanted could join it.
            whole = {each for each in found if rule.daily and each < f"{cutoffs.earliest:%Y%m%d}"}
            for partition in sorted(whole):
                self._require_running()
                drop_partition(self._store, rule.table, partition)
            self._change(rule.table, sorted(found.keys() - whole), rule.clear, where)
            self._changed += Counter({rule.table: sum(found.values())})

    def _follow(self, follower: Follower, day: date, cutoffs: Cutoffs) -> None:
        table, key = follower.table, follower.key
        while self._parts[table]:
            where = Where()
            due, on_day = cutoffs.due("started_at", where), f"toDate('{day}')"
            where.add(follower.condition.replace("DAY", on_day).replace("DUE", due))
            calls = f"SELECT {key} FROM calls WHERE toDate(started_at) = {on_day} AND {due}"
            query = f"""
                SELECT DISTINCT {key} FROM {table} WHERE {where} AND {key} IN ({calls})
                LIMIT {_KEYS_AT_ONCE}"""
            if not (keys := self._values(query, where)):
                return
            where.add(f"{key} IN {where.bind(keys, 'Array(String)')}")
            found = self._partitions(table, where, set())
            self._change(table, found, follower.clear, where)
            self._changed[table] += sum(found.values())

    def _has_news(self, rule: Rule) -> bool:
        return bool(self._parts[rule.table] - self._swept[rule.table])

    def _days_with_due_text(self, cutoffs: Cutoffs) -> list[date]:
        rule = tables.CALL_TEXT
        if not self._has_news(rule):
            return []
        found = self._partitions(rule.table, self._due(rule, cutoffs), self._swept[rule.table])
        return [date.fromisoformat(partition) for partition in found]

    def _due(self, rule: Rule, cutoffs: Cutoffs) -> Where:
        where = Where()
        if rule.period == "own":
            where.add(cutoffs.due(rule.time, where))
        else:
            moment = {"shortest": cutoffs.latest, "longest": cutoffs.earliest}
            cutoff = where.bind(moment.get(rule.period, cutoffs.default), "DateTime64(6)")
            where.add(f"{rule.time} < {cutoff}")
        where.add(rule.holds)
        if rule.spared:
            column, query = rule.spared
            inner = Where()
            keys = self._values(query.replace("DUE", cutoffs.due("task_started_at", inner)), inner)
            where.add(f"{column} NOT IN {where.bind(keys, 'Array(String)')}")
        if rule.key:
            keys = self._values(f"SELECT {rule.key} FROM {rule.table} WHERE {where}", where)
            where = Where()
            where.add(f"{rule.key} IN {where.bind(keys, 'Array(String)')}")
        return where

    def _values(self, query: str, where: Where) -> list[str]:
        found: list[str] = self._store.value(
            f"SELECT groupUniqArray(*) FROM ({query})", where.parameters
        )
        return found

    def _partitions(self, table: str, where: Where, swept: set[str]) -> dict[str, int]:
        """Those with matching rows, in any version, and how many."""
        query = f"""
            SELECT _partition_id, count() AS rows FROM {table}
            WHERE {where} AND _part NOT IN {{swept:Array(String)}}
            GROUP BY _partition_id ORDER BY _partition_id SETTINGS final = 0"""
        self._require_running()
        rows = self._store.rows(query, {**where.parameters, "swept": swept})
        return {row["_partition_id"]: row["rows"] for row in rows}

    def _change(
        self, table: str, partitions: Iterable[str], clear: Mapping[str, str], where: Where
    ) -> None:
        cleared = ", ".join(f"{column} = {value}" for column, value in clear.items())
        action = f"UPDATE {cleared}" if clear else "DELETE"
        for some in batched(partitions, _PARTITIONS_AT_ONCE):
            self._require_running()
            changes = [f"{action} IN PARTITION ID '{each}' WHERE {where}" for each in some]
            mutate(self._store, table, [(change, where.parameters) for change in changes])

    def _require_running(self) -> None:
        if self.is_stopped:
            raise StoreUnavailable("The sweep was stopped.")
