import json
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from modeltap.client import CollectorError
from modeltap_cli.commands.shift import shift
from modeltap_collector.shift.mix import compare_mix
from modeltap_collector.shift.novelty import novelty
from modeltap_collector.shift.samples import Traffic
from modeltap_collector.shift.signals import find_shifts
from modeltap_collector.shift.terms import Bags, packed, term_of, words_of
from tests.support.collector import exchange
from tests.support.replies import question
from tests.support.shared import shared_file

END = datetime.now(UTC)
DAY = timedelta(days=1)
BOTH = {"category_mix", "new_topic"}
SUBJECTS = {
    "billing": "invoice refund charge card receipt payment price tax discount coupon",
    "delivery": "parcel courier late tracking address damaged box doorstep van depot",
    "account": "password login email locked username profile reset delete code phone",
    "crypto": "bitcoin wallet mining token ledger coin chain staking exchange seed",
    "账单": "发票 退款 收费 信用卡 收据 付款 价格 折扣 优惠券 税率",
    "配送": "包裹 快递 迟到 地址 损坏 箱子 仓库 司机 物流 签收",
    "签证": "签证 护照 大使馆 入境 海关 面签 移民 担保 延期 国籍",
}
USUAL = ["billing", "delivery", "account"]


def ask(rng, subject):
    words = rng.sample(SUBJECTS[subject].split(), 4)
    if subject.isascii():
        return f"{rng.choice(['Help with', 'What about', 'Explain'])} my {' '.join(words)}?"
    return f"请问{'和'.join(words)}怎么办？"


class App:
    """Four usual days of 150 conversations, and then whatever a test adds."""

    def __init__(self, collector, name, subjects=USUAL, categories=False, user=None, texts=()):
        self.collector, self.name, self.categories, self.user = collector, name, categories, user
        self.rng, self.texts = random.Random(name), texts
        self.send(subjects, 600, hours=(96, 0))

    def send(self, subjects, times, hours=(12, 0), user=None, text=None):
        made = []
        for _ in range(times):
            subject = self.rng.choice(subjects)
            headers = {"x-modeltap-user": user or self.user or str(self.rng.random())}
            headers |= {"x-modeltap-category": subject} if self.categories else {}
            at = END.timestamp() - 3600 * self.rng.uniform(*hours)
            usual = self.rng.choice(self.texts) if self.texts else None
            request = question(text or usual or ask(self.rng, subject))
            made.append(exchange(request, app=self.name, headers=headers, at=at))
        self.collector.add(*made)
        self.collector.derive()

    def check(self, at=END, **options):
        store = self.collector.store
        shifts = find_shifts(store, self.name, "", at, false_alarm_rate=0.0005, **options)
        return {finding.signal: finding for finding in shifts.findings}, shifts.judged


@pytest.fixture(scope="module")
def reference_file(tmp_path_factory):
    rng, path = random.Random(0), tmp_path_factory.mktemp("reference") / "cases.jsonl"
    cases = [{"input": ask(rng, rng.choice(USUAL[:2]))} for _ in range(200)]
    path.write_text("\n".join(map(json.dumps, cases)))
    return path


@pytest.fixture(scope="module")
def shared(make_collector, reference_file):
    return make_collector(
        f"apps.private.content = 'none'\napps.compared.reference = '{reference_file}'"
    )


def test_a_new_topic_is_found_but_not_one_user_or_message(shared):
    app = App(shared, "topics", categories=True)
    app.send(["crypto"], 100, user="enthusiast")
    app.send(["billing"], 100, text="Win free prizes at our casino")
    assert app.check() == ({}, BOTH)
    assert app.check(END - 2.5 * DAY) == ({}, set())

    app.send(["crypto"], 40, hours=(6, 0))
    found, _ = app.check()
    topic = found["new_topic"]
    assert set(topic.causes[0].value.split(", ")) <= set(SUBJECTS["crypto"].split())
    assert topic.before < 0.01 < 0.15 < topic.after
    assert END - topic.since < DAY / 3
    assert all(set(e.text[:-1].split()) & set(SUBJECTS["crypto"].split()) for e in topic.examples)
    assert shared.get("/api/calls", **topic.filter)["total"] >= 10
    assert found["category_mix"].causes[0].value == "crypto"


def test_the_baseline_skips_alerts_and_learns_from_accepted_ones(shared):
    app = App(shared, "lasting")
    app.send(["crypto"], 120, hours=(60, 0))
    began = END - 2.5 * DAY
    assert "new_topic" in app.check(skip={"new_topic": [(began, END)]})[0]
    assert app.check(learn_from=dict.fromkeys(BOTH, began)) == ({}, BOTH)


def test_topics_stand_in_for_categories_under_one_shared_user_id(shared):
    app = App(shared, "mix", user="service-account")
    assert app.check() == ({}, BOTH)
    app.send(["delivery"], 500, hours=(20, 0))
    [cause, *_] = app.check()[0]["category_mix"].causes
    assert cause.dimension == "topic"
    assert set(cause.value.split(", ")) <= set(SUBJECTS["delivery"].split())
    assert shared.get("/api/calls", **cause.filter)["total"] > 20


def test_a_language_without_spaces(shared):
    app = App(shared, "chinese", ["账单", "配送"])
    app.send(["签证"], 25)
    name = app.check()[0]["new_topic"].causes[0].value
    assert any(word in name for word in SUBJECTS["签证"].split())


def test_a_new_topic_is_one_cause_with_whole_phrases_and_counts_every_copy(shared):
    app = App(shared, "phrases", ["账单", "配送"])
    for opening in ("请问", "你好，", "麻烦看看"):
        for text in ("比特币钱包怎么充值", "比特币可以提现吗", "以太坊可以提现吗"):
            app.send(["签证"], 6, hours=(24, 0), text=opening + text)
    topic = app.check()[0]["new_topic"]
    [cause] = topic.causes
    assert {"比特币", "可以提现吗"} <= set(cause.value.split(", "))
    window = shared.get("/api/calls", app="phrases", since=topic.since.isoformat())["total"]
    assert topic.calls == window
    assert cause.calls == pytest.approx(54, abs=5)


def test_a_new_topic_among_few_wordings(shared):
    buttons = ["Track my parcel", "Reset my password", "Show my invoice", "Talk to a person"]
    app = App(shared, "buttons", texts=buttons)
    app.send(USUAL, 40, text="Win free prizes at our casino")
    assert app.check() == ({}, {"new_topic"})
    for text in ("Buy bitcoin", "Sell my bitcoin", "Open a bitcoin wallet"):
        app.send(USUAL, 20, text=text)
    assert app.check()[0]["new_topic"].causes[0].value.startswith("bitcoin")


def test_a_lasting_shift_keeps_its_start_in_its_words_and_links(shared):
    app = App(shared, "days", categories=True)
    app.send(USUAL, 600, hours=(192, 96))
    app.send(["billing"], 600, hours=(72, 0))
    alerts = shared.post("/api/drift/backtest", {"app": "days"})["alerts"]
    [alert] = [each for each in alerts if each["signal"] == "category_mix"]
    since, [cause] = datetime.fromisoformat(alert["since"]), alert["causes"]
    assert END - since > 2.5 * DAY
    total = shared.get("/api/calls", app="days", since=alert["since"])["total"]
    assert alert["summary"].endswith(f"{since:%b %H:%M} UTC, over {total:,} conversations.")
    listed = shared.get("/api/calls", **cause["filter"])["total"]
    assert cause["calls"] == pytest.approx(listed, rel=0.1)


def test_where_few_have_a_category_the_alert_and_the_overview_are_about_those(shared):
    app = App(shared, "partly")
    app.send(USUAL, 200, hours=(24, 0))
    app.categories = True
    app.send(USUAL, 200, hours=(96, 24))
    app.send(["billing"], 70, hours=(24, 0))
    finding = app.check()[0]["category_mix"]
    [cause] = finding.causes
    listed = shared.get("/api/calls/count", **cause.filter)["total"]
    assert cause.calls == pytest.approx(listed, abs=2)
    assert "of categorised conversations" in finding.summary
    assert shared.get("/api/apps/partly/shift")["dimension"] == "category"


def test_without_content_only_categories_are_watched(shared):
    app = App(shared, "private", categories=True)
    app.send(["billing"], 200)
    found, judged = app.check()
    assert judged == {"category_mix"}
    assert found["category_mix"].summary.startswith("Category 'billing' 3")
    assert not shared.store.value(
        "SELECT count() FROM openers WHERE app = 'private' AND terms != ''"
    )


def test_a_long_message_is_read_at_both_ends(shared):
    request = question(f"Dear team, {'lorem ipsum ' * 200} where is my parcel?")
    request["messages"].append({"role": "system", "content": "Be brief."})
    shared.add(exchange(request, app="long"))
    shared.derive()
    _, [opener] = Traffic(shared.store, "long", None, datetime.now(UTC)).draw(END - DAY, 10)
    assert {term_of("dear"), term_of("parcels")} <= set(Bags.of([opener.terms]).vocabulary)


def test_a_reference_set(shared, reference_file):
    rng = App(shared, "compared").rng
    arguments = ["--url", shared.console_url, "--app", "compared", "--reference", reference_file]
    printed = CliRunner().invoke(shift, list(map(str, arguments))).output
    comparison = shared.get("/api/apps/compared/shift")["reference"]
    assert comparison["summary"] in printed
    assert comparison["unlike"] == pytest.approx(1 / 3, abs=0.1)
    words = set(SUBJECTS["account"].split())
    assert all(set(each["text"].split()) & words for each in comparison["examples"])
    assert len(comparison["examples"]) == 10

    inputs = [ask(rng, rng.choice(USUAL)) for _ in range(300)]
    alike = shared.post("/api/apps/compared/shift", {"inputs": inputs})["reference"]
    assert (alike["low"], alike["examples"]) == (0, [])
    assert shared.post("/api/apps/none/shift", {"inputs": inputs})["reference"]["unlike"] is None
    with pytest.raises(CollectorError, match="at least 20 different inputs"):
        shared.post("/api/apps/compared/shift", {"inputs": ["Hello"] * 50})


def test_a_mix_that_only_wobbles_raises_nothing():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(1000):
        shares = rng.dirichlet(np.ones(8)) * rng.lognormal(0, 0.15, (8, 8))
        days = rng.multinomial(700, shares / shares.sum(1, keepdims=True)).astype(float)
        alarms += bool(compare_mix(days[1:], days[0], 0.005).moved)
    assert alarms <= 10


def test_a_new_domain_of_real_questions_stands_out():
    rows = list(map(json.loads, shared_file("drift/intents.jsonl").read_text().splitlines()))
    random.Random(0).shuffle(rows)
    old, new = (
        [packed(words_of(row["text"])) for row in rows if (row["domain"] == "travel") == is_new]
        for is_new in (False, True)
    )
    recent = np.arange(4500) >= 3500
    assert novelty(Bags.of(old[:4500]), recent).z < 2
    assert novelty(Bags.of(old[:4400] + new[:100]), recent).z > 4


def test_a_flood_of_conversations_is_sampled_minute_by_minute(collector, monkeypatch):
    monkeypatch.setattr("modeltap_collector.shift.openers.MOST_A_MINUTE", 3)
    minute = 1_798_880_040
    times = [minute + second for second in (0, 1, 2, 3, 4, 60, 61)]
    collector.add(*(exchange(question(f"Question {at}"), at=at) for at in times))
    collector.derive()
    assert collector.store.value("SELECT count() FROM openers") == 3 + 2
