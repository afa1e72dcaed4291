"""Works through the scenes: one first, and then many at once, until the end, the cap or ruin."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import islice

from modeltap import figures
from modeltap.errors import ModeltapError
from modeltap_evals.replay.plan import Plan
from modeltap_evals.replay.review import Review
from modeltap_evals.replay.scenes import Scene
from modeltap_evals.replay.settings import BASELINE, CANDIDATE, CONTROL
from modeltap_evals.replay.tally import Tally
from modeltap_evals.replay.transport import in_thread
from modeltap_evals.replay.trials import Stage, Trial

_BATCH = 32
_FATAL_AT_FIRST = ("request", "auth", "unreachable")
_ERRORS_BEFORE_GIVING_UP = 100
_GRACE_SECONDS = 3


class Runner:
    def __init__(self, plan: Plan, stage: Stage, advance: Callable[[int, float], None]) -> None:
        self.tally = Tally(plan.settings.fail_on_any)
        self.review = Review(frozenset(plan.settings.fail_on_any))
        self.warnings: list[str] = []
        self._plan = plan
        self._stage = stage
        self._advance = advance
        self._spending = stage.player.spending
        settings = plan.settings
        self._allowed_errors = settings.max_error_share * plan.scenes * settings.repetitions
        self._running = 0
        self._dearest_usd = 0.0
        self._reading = asyncio.Lock()

    async def run(self, scenes: Iterator[Scene]) -> str | None:
        """Why it stopped early, if it did."""
        queue = _read_ahead(scenes)
        first = await anext(queue)
        self._finish(first, await self._stage.run(first, await self._try_first(first)))
        self._dearest_usd = max(self._dearest_usd, self._plan.known_usd / self._plan.scenes)
        workers = [
            asyncio.create_task(self._work(queue)) for _ in range(self._plan.settings.concurrency)
        ]
        try:
            ended, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
            await asyncio.gather(*ended)
        except asyncio.CancelledError:
            # Calls in flight are paid for already. A second Ctrl-C does not wait for them.
            self._stage.player.is_stopping = True
            self._stage.player.transport.retries = 0
            await asyncio.wait(workers, timeout=_GRACE_SECONDS)
            raise
        finally:
            for worker in workers:
                worker.cancel()
        if self.tally.scenes >= self._plan.scenes:
            return None
        progress = f"after {self.tally.scenes:,} of {figures.plural(self._plan.scenes, 'turn')}"
        if self._is_ruined():
            return f"It stopped {progress}, with too many errors; run it again to go on."
        cap = figures.cost(self._plan.cap_usd)
        return f"It stopped at the cap of {cap}, {progress}; raise --max-cost to go on."

    async def _try_first(self, scene: Scene) -> dict[tuple[str, int], Trial]:
        made = {}
        for name in list(self._stage.callers):
            trial = made[name, 1] = await self._stage.attempt(scene, name, 1)
            if trial.failure is None or trial.failure.kind not in _FATAL_AT_FIRST:
                continue
            if name == CONTROL:
                del self._stage.callers[name]
                self.warnings.append(
                    "The control could not run, so a difference from the recording may be only "
                    f"what any rerun shows. {trial.failure}"
                )
            # A call that had failed when it was recorded is expected to fail again.
            elif name == CANDIDATE or scene.recording or not scene.case.is_recorded:
                can_skip = name == BASELINE and scene.recording
                advice = " If its model is gone, use --against recording." if can_skip else ""
                raise ModeltapError(
                    f"The {name} failed on the first case, {scene.case.id}, so no other was tried. "
                    f"{trial.failure}{advice}"
                )
        return made

    async def _work(self, queue: AsyncIterator[Scene]) -> None:
        # As the cap comes near, the workers leave one by one.
        while self._has_room() and not self._is_ruined():
            self._running += 1
            async with self._reading:
                scene = await anext(queue, None)
            if scene is not None:
                self._finish(scene, await self._stage.run(scene, {}))
            self._running -= 1
            if scene is None:
                return

    def _has_room(self) -> bool:
        coming = (self._running + 1) * self._dearest_usd
        return self._spending.known_usd + coming <= self._plan.cap_usd

    def _is_ruined(self) -> bool:
        """Nothing that follows could save the run from being void."""
        worst = max(count.errors for count in self.tally.counts.values())
        return worst > max(self._allowed_errors, _ERRORS_BEFORE_GIVING_UP)

    def _is_hopeless(self) -> bool:
        """The run is void, and a variant has not answered once: waiting for it is no use."""
        counts = self.tally.counts.values()
        return any(count.trials == count.errors > self._allowed_errors for count in counts)

    def _finish(self, scene: Scene, trials: list[Trial]) -> None:
        directory = self._stage.player.directory
        for trial in trials:
            for failure in trial.failures:
                directory.add_error(trial.place | {"class": failure.kind, "message": str(failure)})
            if trial.answer:
                directory.add_result(trial.result)
        self.tally.add(scene, trials)
        self.review.add(scene, trials)
        if self._is_hopeless():
            self._stage.player.transport.retries = 0
        spent = self._spending.known_usd
        responses = [each for trial in trials if trial.answer for each in trial.answer.responses]
        own = sum(response.cost_usd or response.guessed_usd or 0 for response in responses)
        self._dearest_usd = max(self._dearest_usd, own, spent / self.tally.scenes)
        self._advance(self.tally.errors.total(), spent)


async def _read_ahead(scenes: Iterator[Scene]) -> AsyncIterator[Scene]:
    """In a thread, since a case may have to come from the collector."""
    while batch := await in_thread(lambda: list(islice(scenes, _BATCH))):
        for scene in batch:
            yield scene
