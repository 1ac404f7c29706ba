"""The report on a phone, across a reload, by keyboard, and to weak eyes."""

import pytest
from playwright.async_api import expect

from orchestrator import Call, Context, MiniAgent, Orchestrator, Policy, skill, tool
from orchestrator.testing import ScriptedModel, say
from tests.report.browser import found, row, selected
from tests.report.test_graph import analyst

pytestmark = pytest.mark.service
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


@tool
async def refund_the_customer(order: int) -> None: ...


@skill(uses=[analyst.with_tools, refund_the_customer])
async def desk(ctx: Context) -> None:
    await ctx.gather(map(analyst, ["press", "blog", "lab", "owner"]))
    ctx.claim("The charger is slow")
    await ctx.call(MiniAgent("Write to the customer"))
    await ctx.attempt(Call("missing"))
    await ctx.gather(map(refund_the_customer, [1, 2]))


@pytest.fixture
async def busy(store):
    policy = Policy(approve=["refund_the_customer"])
    app = Orchestrator([desk], model=ScriptedModel(say("Dear Ann")), policy=policy, store=store)
    held = await app.run(desk(), run_id="r")
    await app.approve("r", held.pending[0].id, by="maria")
    return app


async def test_on_a_phone_names_are_whole_and_a_tap_brings_the_details(report, busy):
    page = await report(busy, **PHONE)
    name = row(page, "refund_the_customer").last.locator("b")
    assert await name.evaluate("name => name.scrollWidth <= name.clientWidth")
    await row(page, "missing").tap()
    await expect(page.locator("#details h2")).to_be_in_viewport()
    assert "missing" in await page.inner_text("#details h2")
    await page.get_by_role("button", name="Back").tap()
    await expect(row(page, "missing")).to_be_in_viewport()
    await page.locator(".stand").last.tap()
    await expect(page.locator("#details h2")).to_be_in_viewport()
    for view in "Overview", "Approvals":
        await page.get_by_role("button", name=view).tap()
        assert await page.evaluate("document.documentElement.scrollWidth") == 390


async def test_the_theme_view_and_selection_survive_a_reload_and_arrows_a_click(report, busy):
    page = await report(busy, color_scheme="light")
    await expect(page.locator("[aria-selected=true]")).to_be_in_viewport(ratio=0.9)
    await row(page, "missing").click()
    await page.get_by_role("button", name="Theme").click()
    await page.keyboard.press("ArrowUp")
    assert await selected(page) == "0.4"
    await page.get_by_label("Statement").select_option(index=1)
    await page.get_by_role("button", name="Evidence").click()
    await page.reload()
    assert await selected(page) == "0.4"
    assert await page.inner_text("#views [aria-pressed=true]") == "Evidence"
    assert "charger" in await page.inner_text(".heading")
    assert await page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 16, 22)"

    assert await found(page, "against") == ("1 of 13 calls", "0.3")
    assert "battery" in await page.inner_text(".heading")
    await page.goto(
        page.url.partition("#")[0] + "#view=constructor&call=9.9&sort=toString&statement=x&zoom=7"
    )
    await expect(page.locator("#views [aria-pressed=true]")).to_have_text("Overview")
    assert await selected(page) == "0.7"


# The texts whose contrast is under 4.5:1, by WCAG's formula. A canvas blends the backgrounds behind each.
FAINT = """(report) => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour) => { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); };
  const luminance = () => [0.2126, 0.7152, 0.0722].reduce((sum, weight, n) => {
    const value = pen.getImageData(0, 0, 1, 1).data[n] / 255;
    return sum + weight * (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  const texts = [...report.querySelectorAll("*")].filter((node) => hasText(node) && node.checkVisibility());
  return texts.filter((node) => {
    const layers = [];
    for (let at = node; at; at = at.parentElement) layers.unshift(getComputedStyle(at));
    pen.globalAlpha = 1;
    layers.forEach((layer) => paint(layer.backgroundColor));
    const behind = luminance();
    pen.globalAlpha = layers.reduce((product, layer) => product * layer.opacity, 1);
    paint(layers.at(-1).color);
    return Math.max(behind / luminance(), luminance() / behind) < 4.5;
  }).map((node) => node.textContent);
}"""


async def test_all_text_has_a_contrast_of_four_and_a_half_in_both_themes(report, busy):
    page = await report(busy)
    for key in "14p1t4p1":
        await page.keyboard.press(key)
        assert await page.locator("#report").evaluate(FAINT) == []
