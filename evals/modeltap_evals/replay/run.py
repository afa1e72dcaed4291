"""A replay from start to end."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from modeltap.client import Client
from modeltap.config import Config, load_config
from modeltap.errors import ModeltapError
from modeltap.models.prices import Prices
from modeltap_evals.datasets import Dataset, open_dataset
from modeltap_evals.judge import Judge
from modeltap_evals.replay import self_test
from modeltap_evals.replay.behaviour import Classes
from modeltap_evals.replay.directory import REPORT, SUMMARY, RunDirectory, call_key, default_path
from modeltap_evals.replay.entry_point import EntryCaller, marked_as_replay
from modeltap_evals.replay.fingerprint import fingerprint
from modeltap_evals.replay.graders import Graders
from modeltap_evals.replay.judging import Books, Judging
from modeltap_evals.replay.plan import Plan
from modeltap_evals.replay.playing import Caller, Player
from modeltap_evals.replay.provider import ProviderCaller
from modeltap_evals.replay.refusals import noting_refusal
from modeltap_evals.replay.report import render_report
from modeltap_evals.replay.runner import Runner
from modeltap_evals.replay.scenes import Scene, scenes_of
from modeltap_evals.replay.settings import Settings, Variant, variants_to_run
from modeltap_evals.replay.spending import JUDGE, Spending
from modeltap_evals.replay.summary import Summary, summarise
from modeltap_evals.replay.transport import Transport
from modeltap_evals.replay.trials import Stage


class Watcher:
    """Follows a run. Override what you want to hear of."""

    def start(self, plan: Plan, directory: Path) -> None:
        """The dataset has been read, and no call has been made."""

    def advance(self, errors: int, spent_usd: float) -> None:
        """One more of `plan.scenes` turns is done."""


def run_replay(
    dataset: str | Path,
    candidate: Variant | None = None,
    baseline: Variant | None = None,
    settings: Settings | None = None,
    *,
    config: Config | None = None,
    client: Client | None = None,
    judge: Judge | None = None,
    watcher: Watcher | None = None,
) -> Summary:
    """Compares `candidate` with `baseline`, which by default is the recorded requests sent again.

    The run is posted to the collector where `client` is given. `judge` stands in for the one in
    `config`. Raises ModeltapError for what keeps the run from starting.
    """
    candidate, baseline = candidate or Variant(), baseline or Variant()
    with marked_as_replay() if candidate.entry or baseline.entry else nullcontext():
        replay = Replay.prepare(
            dataset, candidate, baseline, settings, config=config, client=client, judge=judge
        )
        return replay.run(watcher or Watcher())


@dataclass
class Replay:
    dataset: Dataset
    plan: Plan
    callers: dict[str, Caller]
    graders: Graders
    config: Config
    client: Client | None
    judge: Judge | None

    @classmethod
    def prepare(
        cls,
        dataset: str | Path,
        candidate: Variant,
        baseline: Variant,
        settings: Settings | None = None,
        *,
        config: Config | None = None,
        client: Client | None = None,
        judge: Judge | None = None,
    ) -> "Replay":
        """Checks and prices the run, and calls no model."""
        settings, config = settings or Settings(), config or load_config()
        opened = open_dataset(dataset, split=settings.split, client=client)
        is_recorded = any(case.is_recorded for case in opened.cases())
        variants = variants_to_run(candidate, baseline, settings, is_recorded)
        callers: dict[str, Caller] = {
            name: EntryCaller(variant.entry, variant, settings)
            if variant.entry
            else ProviderCaller(variant, settings, config)
            for name, variant in variants.items()
        }
        is_judged = settings.judge or settings.pairwise
        judge = (judge or Judge.from_config(config)) if is_judged else None
        plan, graders = Plan(settings, variants, opened.held_out), Graders(settings, config)
        replay = cls(opened, plan, callers, graders, config, client, judge)
        prices = Prices(config.prices)
        plan.survey(replay._scenes(), callers, graders, prices, judge.settings if judge else None)
        if judge and (objection := judge.objection(*replay._models)):
            raise ModeltapError(objection)
        return replay

    @property
    def warnings(self) -> list[str]:
        return self.dataset.warnings(self._models) + self.plan.warnings

    def run(self, watcher: Watcher) -> Summary:
        facts = fingerprint(self.dataset, self.plan)
        path = self.plan.settings.out or default_path(self.dataset.name, facts["identity"])
        with RunDirectory(Path(path), facts) as directory:
            watcher.start(self.plan, directory.path)
            work = self._run(directory, facts, watcher)
            if not _has_event_loop():
                return asyncio.run(work)
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(asyncio.run, work).result()

    @property
    def _models(self) -> set[str]:
        by_variant = self.plan.models
        return {model for name in by_variant if name != JUDGE for model in by_variant[name]}

    def _scenes(self) -> Iterator[Scene]:
        settings = self.plan.settings
        by_case = filter(None, (scenes_of(case, settings) for case in self.dataset.cases()))
        for scenes in islice(by_case, settings.limit):
            yield from scenes

    async def _run(
        self, directory: RunDirectory, facts: dict[str, Any], watcher: Watcher
    ) -> Summary:
        plan, settings, spending = self.plan, self.plan.settings, Spending()
        books = Books(directory, spending, Prices(self.config.prices))
        judging = None
        if self.judge:
            judging = Judging(self.judge, self.config, self.client, books)
        transport = Transport(settings)
        player = Player(transport, directory, spending)
        stage = Stage(settings, self.callers, player, Classes(plan.labels), self.graders, judging)
        runner = Runner(plan, stage, watcher.advance)
        try:
            tests, doubts = await self_test.try_graders(stage, self._scenes())
            stopped = await runner.run(self._scenes())
        finally:
            await transport.close()
        summary = summarise(runner.tally, spending, settings, stopped)
        summary.warnings += [*runner.warnings, *doubts, *self.warnings]
        summary.warnings += judging.warnings() if judging else []
        summary.graders, summary.masked = tests, dict(+plan.masked)
        summary.estimate_usd, summary.reused_calls = plan.estimate_usd, directory.reused
        summary.directory, summary.fingerprint = str(directory.path.absolute()), facts
        summary.id = call_key(summary.directory, facts["identity"])[:16]
        if self.client:
            with noting_refusal(summary.warnings, "The run was not posted to the collector"):
                summary.link = self.client.post("/api/runs", {"summary": summary})["link"]
        directory.write_text(REPORT, render_report(summary, runner.review.worst_first))
        directory.write_json(SUMMARY, summary)
        return summary


def _has_event_loop() -> bool:
    """A notebook has one running, and a thread can run only one."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
