"""From "Add to dataset" in Chromium to a line in the team's file."""

from playwright.sync_api import expect

from tests.datasets.talks import Talk, record
from tests.pages.browser import chromium, visit


def test_the_command_that_the_button_gives_writes_the_case(collector, repository):
    talk = Talk("support", conversation="c-1").say("Refund me.", "No.").say("Please?", "Never.")
    record(collector, talk)

    with chromium() as browser:
        page = browser.new_page(base_url=collector.console_url)
        page.set_default_timeout(60_000)
        visit(page, f"/trace/c-1?call={talk.span(0)}")
        page.get_by_text("Add to dataset").click()
        page.get_by_label("Dataset", exact=True).fill("refunds")
        page.get_by_label("Label").fill("refund")
        page.get_by_label("must mention").fill("30 days\n\n<b>receipt</b>")
        page.get_by_role("button", name="Add, up to").click()
        expect(page.locator(".to-dataset")).to_contain_text("1 case waiting", timeout=60_000)
        command = page.locator(".to-dataset code").inner_text()

    repository.run(command.removeprefix("modeltap dataset "))

    [case] = repository.cases("refunds")
    assert [turn["label"] for turn in case["turns"]] == ["refund"]
    assert case["must_mention"] == ["30 days", "<b>receipt</b>"]
