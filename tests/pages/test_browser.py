"""The pages in Chromium, used as a person would."""

import json
import re
import time
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.drift.traffic import NEW_RULE
from tests.pages import scenes
from tests.pages.browser import settle, visit
from tests.support.collector import exchange
from tests.support.console import http
from tests.support.corpus import corpus


def query_of(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def click(page, role, name):
    page.get_by_role(role, name=name).first.click()
    settle(page)


def last_call(site):
    return site.lookup(site.troubled[-1].span_id)["calls"][0]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
def test_every_page_passes_axe_and_fits_its_window(open_page, site, scheme, width):
    page = open_page(site, color_scheme=scheme, viewport={"width": width, "height": 700})
    for path in (
        "/",
        f"/alert/{site.alert['id']}",
        "/calls?app=agent&retry=0&since=2d",
        f"/trace/{last_call(site)['conversation_id']}",
        "/usage",
        "/runs",
    ):
        visit(page, path)
        found = Axe().run(page)
        assert not found.violations_count, f"{path}\n{found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_from_an_alert_to_its_cause_to_a_conversation_to_accepting_it(page, site):
    visit(page, "/")
    tile = page.locator(".tile", has_text="Task duration").first
    expect(tile).to_have_attribute("href", re.compile(r"^/tasks\?.*sort=duration"))
    page.locator(".alerts").get_by_role("link", name="Refusals").click()
    expect(page.locator("ins")).to_contain_text(NEW_RULE)
    expect(page.locator(".commands")).to_contain_text(
        f"--alert {site.alert['id']} --url {site.console_url}"
    )
    cause = site.alert["causes"][0]
    expect(page.locator(".causes")).to_contain_text(f"{cause['calls']} calls compared")
    page.locator(".causes").get_by_role("link", name=cause["value"]).click()
    assert query_of(page) == cause["filter"]
    total = site.get("/api/calls", **cause["filter"], content="none")["total"]
    expect(page.get_by_role("heading", name=f"{total} calls")).to_be_visible()

    page.go_back()
    page.get_by_role("table", name="Worst conversations").get_by_role("link").first.click()
    expect(page.locator(".surprises")).to_contain_text("The provider refused")
    expect(page.locator(".conversation")).to_contain_text(NEW_RULE)

    page.go_back()
    click(page, "button", "Accept as normal")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Accepted")
    assert site.get(f"/api/alerts/{site.alert['id']}")["alert"]["state"] == "accepted"


def test_the_box_takes_every_kind_of_id_whatever_the_filters(page, site):
    call = last_call(site)
    calls = {"trace": 1, "span": 1, "request": 1, "response": 1, "task": 5, "conversation": 6}
    visit(page, "/calls?app=shop&until=3d")
    for kind, count in calls.items():
        page.get_by_role("searchbox", name="Search", exact=True).fill(f"  {call[f'{kind}_id']} ")
        page.keyboard.press("Enter")
        expect(page.locator(".subtitle")).to_contain_text(f"{count} call")
        assert urlsplit(page.url).path == f"/trace/{call[f'{kind}_id']}"
        page.go_back()

    visit(page, f"/calls?q={'0' * 32}")
    expect(page.get_by_role("heading", name="No call has this id")).to_be_visible()


def test_the_trace_leads_with_what_was_surprising(page, site):
    call = last_call(site)
    visit(page, f"/trace/{call['conversation_id']}")
    for sentence in (
        "Cut off at max_tokens = 256.",
        f"Asked for claude-sonnet-4-5, served {scenes.OTHER_MODEL}.",
        "The tool search failed twice.",
        "The judge failed it on helpful: 25 is below the pass mark.",
    ):
        expect(page.locator(".surprises")).to_contain_text(sentence)
    expect(page.locator(".span-row")).to_have_count(6 + 3)
    expect(page.locator(".conversation").get_by_text("ship to Norway")).to_have_count(1)
    expect(page.locator(".tool-use.failed").first).to_contain_text("TimeoutError")
    expect(page.locator(".scores")).to_contain_text("when the tent arrives")
    expect(page.locator(".scores .bad")).to_have_text("Failed: 25")

    click(page, "button", "Raw")
    shown = page.get_by_role("dialog").get_by_role("group", name="Request").locator("pre")
    assert json.loads(shown.text_content())["messages"][0]["content"].startswith("Hi, do you")
    page.keyboard.press("Escape")
    click(page, "button", "Copy as curl")
    expect(page.locator("#toast")).to_contain_text("Copied")
    assert "curl" in page.evaluate("navigator.clipboard.readText()")


def test_a_mark_and_its_note_are_kept(page, site):
    span_id = site.troubled[0].span_id
    visit(page, f"/trace/{span_id}")
    page.get_by_label("Note", exact=True).fill("Norway takes a week.")
    click(page, "button", "Bad")
    expect(page.locator("#toast")).to_have_text("Marked as bad.")
    page.reload()
    expect(page.get_by_role("button", name="Bad")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_label("Note", exact=True)).to_have_value("Norway takes a week.")
    [score] = site.lookup(span_id)["calls"][0]["scores"]
    assert (score["name"], score["value"]) == ("mark", 0)


@pytest.mark.long
def test_every_parameter_of_a_link_shows_and_can_be_removed(page):
    query = {"app": "agent", "parameter": "max_tokens=256", "error_kind": "server", "mistyped": "1"}
    visit(page, f"/calls?{urlencode(query)}")
    expect(page.locator("main")).to_contain_text("Unknown parameter mistyped")
    for label, calls in (("Mistyped", "1 call"), ("Error kind", "6 calls")):
        click(page, "link", f"Remove the filter {label}")
        expect(page.get_by_role("heading", level=2)).to_have_text(calls)

    page.get_by_label("Outcome").select_option("tool_call")
    expect(page.get_by_role("heading", level=2)).to_have_text("3 calls")
    page.locator("#add-filter").click()
    page.get_by_label("Filter by").select_option("tool")
    page.get_by_label("Value").fill("search")
    click(page, "button", "Apply")
    page.reload()
    expect(page.get_by_role("heading", level=2)).to_have_text("2 calls")
    for name, tally in (("Tasks", "2 tasks"), ("Conversations", "1 conversation")):
        click(page, "link", name)
        expect(page.get_by_role("heading", level=2)).to_have_text(tally)
        assert query_of(page) == {"app": "agent"}


def test_each_row_of_usage_lists_the_calls_that_it_counts(page, site):
    site.add(exchange(path="/v1/messages/count_tokens", app="aside"), exchange(app="aside"))
    now = int(time.time())
    hours = f"since={now - 30 * 3600}&until={now - 3 * 3600}"
    for query in ("by=model&app=agent", "by=app&app=aside", f"by=day&app=shop&{hours}"):
        visit(page, f"/usage?{query}")
        rows = page.locator("tbody tr").all()
        assert rows
        for row in rows:
            link = urlsplit(row.get_by_role("link").get_attribute("href"))
            listed = site.get("/api/calls", **dict(parse_qsl(link.query)), content="none")
            expect(row.get_by_role("cell").nth(2)).to_have_text(str(listed["total"]))


def test_tasks_and_conversations_show_how_they_ended(page):
    for kind in ("tasks", "conversations"):
        visit(page, f"/{kind}?app=agent")
        expect(page.locator("tbody")).to_contain_text("Truncated")


def test_the_keyboard_alone_finds_a_call_and_walks_its_conversation(page, site):
    visit(page, "/usage")
    page.keyboard.press("/")
    page.keyboard.type("Norway\n")
    expect(page.get_by_role("heading", name="1 call")).to_be_visible()
    for key in ("j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("mark")).to_have_text("Norway")
    page.get_by_role("link", name="Conversation", exact=True).press("Enter")
    expect(page.locator(".panel h2")).to_have_text("Call 1")
    page.keyboard.press("j")
    assert query_of(page)["call"] == site.troubled[1].span_id
    page.reload()
    expect(page.locator(".panel h2")).to_have_text("Call 2")


def test_a_huge_result_is_searched_and_fetched_on_request(page, site):
    site.add(*scenes.long_talk("long", turns=3, result_bytes=1_000_000).exchanges)
    site.derive()
    visit(page, "/trace/long-long?q=zeppelin")
    expect(page.locator(".excerpt mark")).to_be_visible()
    assert len(page.locator("main").text_content()) < 10_000
    with page.expect_download() as saved:
        click(page, "button", "Download all")
    assert saved.value.path().read_text().endswith("in stock\nzeppelin\n")


def test_recorded_text_stays_text_and_fetches_nothing(page, site):
    bait = f"{site.console_url}/bait"
    text = f"<img src={bait} onerror=document.title=1><script>document.title=1</script>"
    text += f" ![a]({bait}) [b]({bait})"
    talk = scenes.Talk(text, user=text, release=text, conversation="../<b>?#%")
    image = {"type": "image", "source": {"type": "url", "url": bait}}
    talk.user([{"type": "text", "text": text}, image, {"type": text}])
    site.add(*talk.tool(text, {text: text}, text, failed=True).answer(text, text, text).exchanges)
    site.derive()
    requested = []
    page.on("request", lambda request: requested.append(urlsplit(request.url).path))
    app = urlencode({"app": text})
    trace = f"/trace/{quote('../<b>?#%', safe='')}"
    for path in (f"/?{app}", f"/usage?by=user&{app}", f"/conversations?{app}", trace):
        visit(page, path)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main :is(img, script, a[href^=http])")).to_have_count(0)
    assert "/bait" not in requested
    # The browser itself would refuse markup, should a later change hand it some.
    refused = "() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } }"
    assert page.evaluate(refused) == "TypeError"


def test_every_real_exchange_can_be_shown(page, site):
    trace_id = "c0" * 16
    site.add(
        *(
            exchange(
                real.request_body or b"{}",
                real.response_body,
                path=real.path,
                app="real",
                headers={"traceparent": f"00-{trace_id}-{'1' * 16}-01"},
                reply_headers=real.response_headers,
                status=real.status,
            )
            for real in corpus()
        )
    )
    visit(page, f"/trace/{trace_id}")
    expect(page.locator(".step")).to_have_count(len(corpus()))
    assert not re.search(r"\[object \w+\]|\bNaN\b", page.locator("main").text_content())
    assert page.locator(".remark", has_text="missing").count() == 0


def test_another_origin_can_neither_change_state_nor_frame_a_page(site):
    body = json.dumps({"id": site.troubled[2].span_id, "name": "mark", "value": 1})
    for path in ("/api/feedback", f"/api/alerts/{site.alert['id']}/dismiss"):
        sent = http("POST", site.console_url + path, body=body, headers={"Origin": "http://a.test"})
        assert sent.status == 403
    policy = http("GET", f"{site.console_url}/usage").headers["Content-Security-Policy"]
    assert re.match("default-src 'none'.*frame-ancestors 'none'", policy)
    assert "unsafe" not in policy


def test_an_empty_store_shows_the_lines_to_paste_and_notices_the_first_call(open_page, collector):
    page = open_page(collector)
    for path, heading in (("/calls", "No calls yet"), ("/usage", "No calls in this period")):
        visit(page, path)
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
    report = {"machine": "m", "url": "http://127.0.0.1:4100", "upstreams": {}, "needs_token": False}
    collector.post("/api/proxies", report)
    visit(page, "/")
    expect(page.locator("main")).to_contain_text("OPENAI_BASE_URL=http://127.0.0.1:4100/openai/v1")
    assert not Axe().run(page).violations_count
    collector.add(exchange())
    expect(page.get_by_role("table", name="Calls")).to_contain_text("Hello")
    visit(page, "/?environment=typo")
    expect(page.locator("main")).to_contain_text("Only typo.")


def test_figures_never_pass_unknown_or_tiny_for_zero(page):
    visit(page, "/usage")
    spelled = page.evaluate("""async () => {
        const address = new URL("lib/format.js", document.scripts[0].src);
        const { cost, share, duration, atLeast } = await import(address);
        return [cost(null), cost(0), cost(0.0000012), cost(1234.5), share(0.0001), duration(0.0002),
            duration(119.7), atLeast(cost, 2, 1), atLeast(cost, null, 1),
            cost(0.00155), cost(0.0999), duration(1.15), share(0.0625)].join("|");
    }""")
    assert spelled == (
        "unknown|$0|$0.0000012|$1,234.50|<0.1%|<1 ms|2 min 0 s|≥ $2.00|unknown"
        "|$0.0016|$0.10|1.2 s|6.3%"
    )
