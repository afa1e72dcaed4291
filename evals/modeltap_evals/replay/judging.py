"""The judge's marks. Its calls are kept and priced as a variant's are, but booked apart."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from modeltap.client import Client
from modeltap.config import Config
from modeltap.config.judge import AppJudgeConfig, Rule
from modeltap.models.prices import Prices
from modeltap.scores import JUDGE_PREFIX
from modeltap_evals import judge as judges
from modeltap_evals.judge import Criteria, Judge, Judgement, JudgeModel, Question
from modeltap_evals.judge.rules import drawn_rules
from modeltap_evals.replay.answers import Answer, Failure
from modeltap_evals.replay.directory import RunDirectory, call_key
from modeltap_evals.replay.marks import PAIRWISE, Marks, Metric
from modeltap_evals.replay.refusals import noting_refusal
from modeltap_evals.replay.scenes import Scene
from modeltap_evals.replay.spending import JUDGE, Spending
from modeltap_evals.replay.transport import in_thread

_NO_ERRORS = (None, "refusal", "incomplete")


@dataclass
class Books:
    directory: RunDirectory
    spending: Spending
    prices: Prices


@dataclass
class _KeptModel:
    model: JudgeModel
    books: Books
    place: dict[str, Any]

    def ask(self, question: Question) -> judges.Answer:
        directory, key = self.books.directory, call_key(self.place, question)
        if (answer := directory.recall(key, judges.Answer)) is None:
            answer = self.model.ask(question)
            directory.keep(key, self.place | {"request": question}, answer)
        self.books.spending.add(JUDGE, answer.usage.cost(self.books.prices))
        return answer


class Judging:
    def __init__(self, judge: Judge, config: Config, client: Client | None, books: Books) -> None:
        self._judge = judge
        self._config = config
        self._client = client
        self._books = books
        self._room = asyncio.Semaphore(judge.settings.concurrency)
        self._by_app: dict[str, Criteria] = {}
        self._series: set[str] = set()
        self._refusals: list[str] = []

    async def grade(self, scene: Scene, answer: Answer, marks: Marks, place: Any) -> None:
        criteria, history = self._criteria(scene), answer.prompts[-1].messages
        last = answer.last
        judgement = await self._ask(
            place,
            marks,
            lambda judge: judge.grade(
                criteria, history, last.message, outcome=last.outcome, models=[last.model]
            ),
        )
        for score in judgement.scores:
            name = score.name.removeprefix(JUDGE_PREFIX)
            if score.value is not None:
                metric = Metric(
                    score.name, "Passes the judge", deterministic=False, demands=name == "overall"
                )
                marks.add(metric, criteria.passes(name, score.value), score.reason)
                self._series.add(score.series)

    async def compare(
        self, scene: Scene, old: Answer, new: Answer, marks: Marks, place: Any
    ) -> None:
        """The mark goes to the new answer."""
        if old.is_truncated or new.is_truncated:
            return
        criteria, other = self._criteria(scene), new.prompts[0].messages
        # Where the system prompts differ, to show either would favour its own answer.
        history = [m for m in old.prompts[0].messages if m.role != "system" or m in other]
        models = [old.last.model, new.last.model]
        judgement = await self._ask(
            place,
            marks,
            lambda judge: judge.compare(criteria, history, old.whole, new.whole, models=models),
        )
        for score in judgement.scores:
            marks.add(PAIRWISE, score.value, score.reason)

    def warnings(self) -> list[str]:
        standing: dict[str, str] = {}
        found = list(self._refusals)
        with noting_refusal(found, "The judge's calibration was not looked up"):
            for app in self._by_app:
                if self._client:
                    standing |= self._client.get("/api/judge/standing", {"app": app})["series"]
        if self._series and all(standing.get(each) == "calibrated" for each in self._series):
            return found
        doubt = "The judge is not calibrated against people's labels on all that it scored here."
        return [*found, doubt]

    async def _ask(self, place: Any, marks: Marks, ask: Callable[[Judge], Judgement]) -> Judgement:
        facts = {**place, "judge": self._judge.settings.model}
        judge = self._judge.through(_KeptModel(self._judge.model, self._books, facts))
        async with self._room:
            judgement = await in_thread(lambda: ask(judge))
        if judgement.problem not in _NO_ERRORS:
            message = f"The judge failed ({judgement.problem}). {judgement.scores[-1].reason}"
            marks.judge_failures.append(Failure("grader", message))
        return judgement

    def _criteria(self, scene: Scene) -> Criteria:
        """The app's, with the case's own notes as rules."""
        app, wanted = scene.app, scene.wanted
        if app not in self._by_app:
            settings = self._config.app(app).judge or AppJudgeConfig()
            drawn: tuple[Rule, ...] = ()
            if self._client and settings.rules is None:
                with noting_refusal(self._refusals, f"The judge went without {app}'s drawn rules"):
                    drawn = drawn_rules(self._client, app)
            self._by_app[app] = Criteria.of(settings, drawn)
        notes = {
            "tone_notes": ("The reply has this tone: ", wanted.tone_notes),
            "must_not_invent": (
                "The reply states nothing on these that the conversation does not give: ",
                "; ".join(wanted.must_not_invent),
            ),
            "expected": ("The reply agrees in substance with this answer: ", wanted.expected),
        }
        own = [
            Rule.model_construct(name=name, text=lead + note)
            for name, (lead, note) in notes.items()
            if note
        ]
        criteria = self._by_app[app]
        rules = [rule for rule in criteria.rules if rule.name not in {each.name for each in own}]
        return replace(criteria, rules=(*rules, *own)) if own else criteria
