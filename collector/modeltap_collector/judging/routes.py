"""The routes that the judge works through."""

from functools import partial

from msgspec import Struct

from modeltap.scores import Calibration
from modeltap_collector.api import Arguments
from modeltap_collector.collector import Collector
from modeltap_collector.judging import calibrations, figures, rules
from modeltap_collector.judging.budget import Budget, Settlement, Ticket, Wish
from modeltap_collector.judging.work import Desk, Verdict, Wanted, Work
from modeltap_collector.metrics.leading import LeaderOnly


class OfApp(Arguments):
    app: str


class Stored(Struct):
    stored: bool = True


class Standing(Struct):
    series: dict[str, Calibration]


class Calibrations(Struct):
    calibrations: list[calibrations.StoredCalibration]


def install(collector: Collector) -> None:
    store, api, settings = collector.store, collector.api, collector.config.judge
    budget, desk = (
        Budget(store, collector.lease.lock("judge_budget")),
        Desk(store, collector.config),
    )
    collector.deriver.stages.append(lambda: desk)
    collector.catalog.attachments.append(
        partial(calibrations.attach_standing, store, collector.config)
    )
    metrics = figures.JudgeMetrics(store, budget, settings)
    collector.registry.register(LeaderOnly(collector.lease, metrics))

    @api.get("/api/judge")
    def judge_status() -> figures.Status:
        """Give the judge's spending today, and its scores of the last 24 hours."""
        return figures.status(store, budget, settings)

    @api.post("/api/judge/work")
    def take_work(wanted: Wanted) -> Work:
        """Take a sampled call to judge. Nobody else gets it."""
        return desk.take(wanted)

    @api.post("/api/judge/verdicts")
    def give_verdict(verdict: Verdict) -> Stored:
        """Store the scores of a call that was taken, or hand it back."""
        desk.finish(verdict)
        return Stored()

    @api.post("/api/judge/reservations")
    def reserve(wish: Wish) -> Ticket:
        """Reserve the most that a request can cost; 429 where the day's budget lacks the room."""
        return budget.reserve(wish)

    @api.post("/api/judge/settlements")
    def settle(settlement: Settlement) -> Stored:
        """Replace a reservation with what was used."""
        budget.settle(settlement)
        return Stored()

    @api.get("/api/judge/rules")
    def judge_rules(wanted: rules.OfVersion) -> rules.RulesView:
        """Give the rules of a prompt version."""
        return rules.find_rules(store, wanted)

    @api.post("/api/judge/rules")
    def set_judge_rules(given: rules.NewRules) -> Stored:
        """Replace the rules of a prompt version."""
        rules.save_rules(store, given)
        return Stored()

    @api.get("/api/judge/calibrations")
    def judge_calibrations(wanted: OfApp) -> Calibrations:
        """List an app's last calibrations, newest first."""
        return Calibrations(calibrations.recent_calibrations(store, wanted.app))

    @api.post("/api/judge/calibrations")
    def add_calibration(given: calibrations.NewCalibration) -> Stored:
        """Store what a calibration found."""
        calibrations.save_calibration(store, given)
        return Stored()

    @api.get("/api/judge/standing")
    def judge_standing(wanted: OfApp) -> Standing:
        """Say which series of scores are calibrated or weak. Any other is uncalibrated."""
        return Standing(calibrations.standing(store, wanted.app))
