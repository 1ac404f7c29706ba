"""The console's pages, as people use them."""

import re

import pytest
from playwright.async_api import expect

from orchestrator import Orchestrator
from tests.cli.command import COMMAND, started
from tests.console.pages import (  # noqa: F401
    DESKTOP,
    MARKUP,
    OWNERS,
    PHONE,
    browser,
    button,
    console,
    faults,
    shop,
    tab_to,
    unique,
)
from tests.console.shop import delivery
from tests.serving.servers import value

# ruff: noqa: F811  (a test names the fixtures that are imported above)
pytestmark = [pytest.mark.service, pytest.mark.asyncio(loop_scope="module")]


async def test_an_approver_signs_in_and_approves_by_keyboard_and_the_run_goes_on(console):
    task = await console.start("alice", "returns", goal="Make the customer whole", share="bob")
    page = await console.open(None)
    await expect(page.get_by_label("Access token")).to_be_focused()
    await page.keyboard.type("wr\u00f6ng\u20ac\n")
    await expect(page.get_by_role("dialog")).to_contain_text("not accepted")
    await page.keyboard.press("Control+a")
    await page.keyboard.type("token-bob\n")

    card = page.get_by_role("article", name="Refund")
    for text in "For alice", "Make the customer whole", "Amount250.0", "Notify customerYes", "itemDesk lamp":
        await expect(card).to_contain_text(text)
    await tab_to(page, button(card, "Approve"))
    await page.keyboard.press("Enter")
    await expect(card.get_by_role("status")).to_contain_text(re.compile("Approved.*by itself"))
    await console.caller("alice").until(task, "completed")

    await button(page, "Sign out").click()
    await expect(page.get_by_label("Access token")).to_be_visible()
    await expect(card).to_have_count(0)


@pytest.mark.slow
async def test_an_edit_on_a_phone_needs_no_json_and_a_bad_one_loses_nothing(console):
    task = await console.start("alice", "returns", reason="one\r\ntwo", share="bob")
    page = await console.open("bob", **PHONE)
    await button(page, "Edit").tap()
    await page.get_by_label("Order", exact=True).fill("7")
    await page.keyboard.press("Enter")  # it must not approve
    await page.get_by_label("Order", exact=True).fill("1.5")
    await page.get_by_label("Amount").fill("50")
    await page.get_by_label("Notify customer").select_option("No")
    await button(page, "Remove Items 1").tap()
    await page.get_by_label("Items 2: Item").fill('A "big" bulb')
    await page.get_by_label("Kind of Voucher").select_option("Text")
    await page.get_by_label("Voucher", exact=True).fill("007")
    await button(page, "Approve with changes").tap()
    await expect(page.get_by_role("article").get_by_role("alert")).to_contain_text("order")
    assert await faults(page) == []

    await page.get_by_label("Order", exact=True).fill(str(2**53 + 1))
    await button(page, "Approve with changes").tap()
    done = await console.caller("alice").until(task, "completed")
    assert value(done) == repr((2**53 + 1, "one\r\ntwo", [{"item": 'A "big" bulb'}], 50.0, False, "007"))


async def test_the_second_to_decide_is_told_and_updates_move_and_wipe_nothing(console):
    await console.start("alice", "returns", order=1, share="bob")
    await console.start("dave", "returns", order=2, share="bob")
    bob, carol = await console.open("bob", **PHONE), await console.open("carol")
    first, second = bob.get_by_role("article").nth(0), bob.get_by_role("article").nth(1)
    await button(first, "Reject").tap()
    await bob.keyboard.type("Too much")
    place = await button(second, "Approve").bounding_box()

    await button(carol, "Approve").first.click()
    await console.start("alice", "returns", order=3, share="bob")
    await expect(first).to_contain_text("No longer waiting")
    await expect(bob.get_by_role("article")).to_have_count(3)
    assert await button(second, "Approve").bounding_box() == place
    await bob.keyboard.type(" money")
    await expect(first.get_by_label("Reason")).to_have_value("Too much money")

    await button(first, "Reject").tap()
    await expect(first.get_by_role("status")).to_contain_text(re.compile("not used.*carol.*approved"))
    await button(bob, "Clear finished").tap()
    await expect(bob.get_by_role("article")).to_have_count(2)


@pytest.mark.slow
async def test_a_write_shows_its_diff_and_a_rejection_leaves_the_file(console):
    (file := console.folder / "hours.md").write_text("Open\n9 to 5\n")
    task = await console.start("alice", "publish", path="hours.md", content="Open\n8 to 6\n", share="bob")
    page = await console.open("bob")
    await expect(page.locator(".removed")).to_have_text("-9 to 5")
    await expect(page.locator(".added")).to_have_text("+8 to 6")
    place = await button(page, "Approve").bounding_box()
    file.write_text("Open\n9 to 5\nNot on Sundays\n")
    await expect(page.locator(".diff")).to_contain_text(re.compile("has changed.*-Not on Sundays"))
    assert await button(page, "Approve").bounding_box() == place
    await button(page, "Reject").click()
    await button(page.locator("form.stack"), "Reject").click()
    await console.caller("alice").until(task, "rejected")
    assert file.read_text() == "Open\n9 to 5\nNot on Sundays\n"


@pytest.mark.slow
async def test_an_owner_answers_through_an_outage_and_cannot_approve(console):
    task = await console.start("alice", "delivery")
    await console.start("alice", "returns")
    page = await console.open("alice")
    await expect(page.get_by_role("article", name="Refund")).to_contain_text("waits for an approver")
    await expect(button(page, "Approve")).to_have_count(0)

    await page.get_by_label("Your answer").fill("Friday")
    await page.context.set_offline(True)
    await button(page, "Send answer").click()
    await expect(page.locator("#trouble")).to_contain_text("cannot be reached")
    await page.context.set_offline(False)
    await button(page, "Send answer").click()
    assert value(await console.caller("alice").until(task, "completed")) == "Friday"
    await expect(page.locator("#trouble")).to_be_empty()


@pytest.mark.slow
async def test_no_page_shows_an_owner_what_is_anothers(console):
    task = await console.start("alice", "returns")
    await console.say("alice", "Hello", context := unique())
    await console.say("alice", "Hello again", context)
    page = await console.open("hostile")
    for address, expected in {
        "inbox": "Nothing waits for you",
        f"runs?search={task['id']}": "No run matches",
        f"runs/{task['id']}": "This cannot be shown",
        f"inbox?run={task['id']}": re.compile("Nothing waits for you|This cannot be shown"),
        f"conversations/a2a:{context}?owner=alice": "This cannot be shown",
        "costs?owner=alice": re.compile("Nothing was spent|This cannot be shown"),
        "nowhere": "no page at this address",
    }.items():
        await page.goto(f"{console.url}/console/#/{address}")
        await page.reload()
        await expect(page.get_by_role("main")).to_contain_text(expected)


@pytest.mark.slow
async def test_filters_and_theme_survive_a_reload_and_new_runs_wait_for_the_pointer(console):
    word = unique()
    await console.start("alice", "returns", goal=f"{word} lamp")
    await console.start("dave", "delivery", goal=f"{word} sofa")
    page = await console.open("carol", "runs")
    rows = page.locator("a.row")
    await page.get_by_label("Search").fill(word)
    await page.get_by_label("Status").select_option("Waiting")
    await expect(page).to_have_url(re.compile("status=needs_input"))
    await expect(rows).to_have_count(2)
    await page.get_by_label("Owner").fill("dave")
    await expect(rows).to_have_text([re.compile("sofa.*Waitingunder a minute")])
    await button(page, "Theme").click()
    await page.reload()
    await expect(rows).to_have_text([re.compile("sofa")])
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")

    await console.start("dave", "delivery", goal=f"{word} bed")
    await expect(rows).to_have_count(2)
    await rows.first.hover()
    await console.start("dave", "delivery", goal=f"{word} desk")
    await expect(button(page, "Show 1 new run")).to_be_visible()
    await expect(rows.first).to_contain_text("bed")
    await button(page, "Show 1 new run").click()
    await expect(rows.first).to_contain_text("desk")

    await page.goto(f"{console.url}/console/#/runs?search={word}&limit=3")
    await page.get_by_role("link", name="Older runs").click()
    await expect(rows).to_have_text([re.compile("lamp")])

    await page.get_by_label("To", exact=True).fill("2020-01-01")
    await expect(page.get_by_role("main")).to_contain_text("No run matches")


@pytest.mark.slow
async def test_a_runs_page_follows_it_and_retries_it(console):
    start, stock = console.folder / unique(), console.folder / unique()
    task = await console.start("alice", "stocktake", wait=False, start=str(start), stock=str(stock))
    page = await console.open("carol", f"runs/{task['id']}")
    calls = page.get_by_role("treeitem")
    await expect(calls).to_have_count(2)
    await expect(button(page, "Retry")).to_be_disabled()
    start.touch()
    await expect(calls.last).to_contain_text(re.compile("read_stock.*failed"))
    stock.write_text("12 lamps")
    await button(page, "Retry").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(re.compile("stocktake.*ok"))


@pytest.mark.slow
async def test_an_owner_cancels_from_the_runs_page_after_confirming(console):
    task = await console.start("alice", "delivery")
    page = await console.open("alice", f"runs/{task['id']}")
    await page.get_by_role("link", name="See what waits").click()
    await expect(page.get_by_role("article")).to_contain_text("Which day")
    await page.go_back()
    await button(page, "Cancel run").click()
    await expect(button(page, "Keep it")).to_be_focused()
    await button(page, "Yes, cancel it").click()
    await console.caller("alice").until(task, "canceled")
    await expect(button(page, "Cancel run")).to_be_disabled()


@pytest.mark.slow
async def test_a_conversation_tells_the_runtimes_notes_from_what_people_wrote(console):
    task = await console.say("dave", "Refund my lamp", context := unique())
    await console.say("dave", "Any news?", context)
    page = await console.open("carol")
    await button(page, "Approve").click()
    await console.caller("dave").until(task, "completed")
    await page.get_by_role("link", name="Conversations").click()
    await page.get_by_label("Owner").fill("dave")
    await page.get_by_role("link", name="Refund my lamp").click()
    await page.reload()
    await expect(page.locator(".message.user p")).to_have_text(["Refund my lamp", "Any news?"])
    await expect(page.locator(".message.runtime").last).to_contain_text("UPDATE from the runtime")


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.slow
async def test_every_page_fits_is_legible_and_shows_hostile_text_as_it_is(console, screen):
    def hostile(field):
        return f"{field}:{MARKUP}{'w' * 80}"

    reason = f"{hostile('reason')}\u200d\u202e"
    task = await console.start("hostile", "returns", goal=hostile("goal"), reason=reason, key=hostile("key"))
    await console.start("hostile", "delivery", question=hostile("question"))
    await console.start("hostile", "publish", path="<img src=x>.md", content=hostile("content"))
    await console.say("hostile", hostile("chat"), f"{unique()}/?#%<b>")
    page = await console.open("carol", **screen)

    async def shows(*texts):
        for text in texts:
            await expect(page.get_by_role("main")).to_contain_text(text)
        assert await page.locator("main :is(img, script)").count() == 0
        assert await faults(page) == []

    owner = OWNERS["hostile"]
    await shows(
        owner, *map(hostile, ["goal", "key", "question", "content"]), f"{hostile('reason')}U+200DU+202E"
    )
    await page.get_by_role("link", name="Runs", exact=True).click()
    await page.get_by_label("Search").wait_for()
    await shows(owner, "goal:<img")
    await page.locator(f"a[href$='{task['id']}']").click()
    await shows(f"Owner: {owner}", "goal:<img")
    await page.get_by_role("link", name="Costs").click()
    await shows("By model", "scripted", owner, "$0.")
    await page.get_by_role("link", name="Conversations").click()
    await shows("To read an owner's")
    await page.get_by_label("Owner").fill(owner)
    await page.get_by_role("link", name="chat:<img").first.click()
    await shows(f"Noted: {hostile('chat')}")


@pytest.mark.slow
async def test_an_effect_that_may_have_happened_can_be_answered_with_its_result(console):
    await console.say("dave", "Refund my lamp", context := unique())
    again = await console.say("dave", "Refund it, I said", context)
    page = await console.open("carol", f"inbox?run={again['id']}", **PHONE)
    await expect(page.get_by_role("article")).to_contain_text("May have happened")
    assert await faults(page) == []
    await button(page, "It already happened").tap()
    await page.keyboard.type("Paid by hand")
    await button(page, "Send answer").tap()
    await console.caller("dave").until(again, "completed")


@pytest.mark.slow
async def test_a_token_that_stops_working_costs_nothing_that_was_typed(console):
    task = await console.start("alice", "delivery")
    page = await console.open("alice")
    await page.get_by_label("Your answer").fill("Monday")
    await page.evaluate("sessionStorage.token = 'expired'")
    await expect(page.get_by_role("dialog")).to_contain_text("no longer accepted")
    await page.keyboard.type("token-alice\n")
    await button(page, "Send answer").click()
    assert value(await console.caller("alice").until(task, "completed")) == "Monday"


@pytest.mark.slow
async def test_the_printed_link_signs_in_and_a_programs_own_run_says_what_comes_next(browser, tmp_path):
    app = Orchestrator([delivery], store=(store := str(tmp_path / "runs.db")))
    waiting = await app.run(delivery())
    with started(COMMAND, "console", "--store", store) as process:
        process.stderr.readline()
        page = await browser.new_page()
        await page.goto(process.stderr.readline().strip())
        await expect(page).to_have_url(re.compile("/console/#/inbox$"))
        await page.reload()
        await page.get_by_label("Your answer").fill("Friday")
        await button(page, "Send answer").click()
        await expect(page.get_by_role("article")).to_contain_text(f"await app.resume({waiting.run_id!r})")
        await page.close()
    assert (await app.resume(waiting.run_id)).unwrap() == "Friday"
