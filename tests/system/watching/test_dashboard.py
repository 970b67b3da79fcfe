"""The page, in headless Chromium."""

import re
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.async_api import async_playwright, expect

from colme.net.security import Security
from support.crowd import fill_with_nodes
from support.watched import PATIENCE_SECONDS, ask, until, watched
from support.weather import weather

pytestmark = pytest.mark.system

ENDLESS = {"rounds": 1_000_000, "interval": 0.05}
MARKUP = ["<img src=x onerror=alert(1)>", "</script><b>bold</b>", "\"'&amp; #?=%20"]
TOKEN = "open-sesame"


@pytest.fixture
async def page():
    """Fails a test whose page raises an error, opens a dialog or breaks its security policy."""
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(reduced_motion="reduce")
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        faults = []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda message: faults.append(message.text))
        yield page
        await browser.close()
    assert [fault for fault in faults if not fault.startswith("Failed to load resource")] == []


async def test_from_waiting_to_the_end(page, tmp_path):
    async with watched(tmp_path, agents=8, means=[0, 50], **ENDLESS) as run:
        await page.goto(run.url)
        await expect(page.locator("#notice")).to_have_text("Waiting for 8 of 8 agents.")
        await run.add_node("one", 4)
        await expect(page.locator("#notice")).to_contain_text("4 of 8 agents (connected: one)")
        await run.add_node("two", 4)
        await expect(page.locator("#state")).to_have_text("running")
        await expect(page.locator("#graph-caption")).to_contain_text("2 groups, of 4 and 4")
        await expect(page.locator("#graph-legend")).to_have_text("livecut")
        await expect(page.locator("#error-chart .line")).to_have_count(2)
        await expect(page.locator("#nodes tbody tr")).to_contain_text(["B/s", "B/s"])

        await page.fill("#query", "A3")
        await page.locator("#matches").get_by_role("button", name="a3").click()
        await expect(page.locator("#agent-summary")).to_contain_text("pools with 3 neighbours")
        await expect(page.locator("#agent-events tbody tr")).to_have_count(4)
        await expect(page.locator("#agent-history .line")).to_have_count(2)

        run.coordinator.stop()
        result = await run.result
    for _ in range(2):
        await page.wait_for_event("requestfailed")
    await expect(page.locator("#state")).to_have_text("stopped")
    last_round = result.estimates["samples"].min()
    await expect(page.locator("#notice")).to_contain_text(f"stopped at round {last_round:,}")


async def test_names_stay_text_behind_the_token(page, tmp_path):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    settings = {"live": True, "algorithm": "b-colme", "sigma": 1, "interval": 0.1}
    async with watched(tmp_path, token=TOKEN, agents=3, **settings) as run:
        for name, value in zip(MARKUP, (1, 1, 70), strict=True):
            await run.feed(await run.add_node(name), [value] * 20)
        assert (await page.goto(run.url)).status == 401
        for attempt in ("wrong", "wröng €", TOKEN):
            await page.fill("#token", attempt)
            await page.press("#token", "Enter")
            if attempt != TOKEN:
                await expect(page.locator("#refusal")).to_be_visible()
                await expect(page.locator("#run")).to_be_hidden()
        await expect(page.locator("#curves-note")).to_contain_text("no error curves")
        await expect(page.get_by_text("Live links")).to_have_count(2)
        await page.reload()

        await page.fill("#query", "<img")
        await page.locator("#matches button").click()
        await expect(page.locator("#agent-name")).to_have_text(MARKUP[0])
        await expect(page.locator("#agent-events")).to_contain_text(MARKUP[2])
        await page.locator("#agent-partners").get_by_role("button", name=MARKUP[1]).click()
        await expect(page.locator("#agent-summary")).to_contain_text(f"{MARKUP[1]} estimates 1.")
        await page.fill("#query", MARKUP[2])
        await page.press("#query", "Enter")
        await expect(page.locator("#agent-summary")).to_contain_text(f"{MARKUP[2]} estimates 70.")
        names = await page.locator("#nodes td:first-child").all_inner_texts()
        assert sorted(names) == sorted(MARKUP)
        names = await page.locator("#series td:first-child").all_inner_texts()
        assert sorted(names) == sorted(MARKUP)
        assert await page.locator("img, b").count() == 0
    assert all(url.startswith(run.url) and TOKEN not in url for url in urls)


async def test_a_dead_node_a_lost_coordinator_and_the_next_run(page, tmp_path):
    async with watched(tmp_path / "first", agents=2, peer_timeout=1, **ENDLESS) as run:
        await run.add_node("stays")
        await run.add_node("dies")
        await run.reach(1)
        await page.goto(run.url)
        await run.kill("dies")
        await expect(page.locator("#nodes tbody tr").first).to_contain_text(
            re.compile("^diesdead.*silent for")
        )
    await expect(page.locator("#state")).to_have_text("connection lost")
    await expect(page.locator("#notice")).to_contain_text("What you see is from")

    async with watched(tmp_path / "next", port=urlsplit(run.url).port, agents=1, rounds=5) as run:
        await expect(page.locator("#state")).to_have_text("waiting")
        await run.add_node("only")
        await expect(page.locator("#graph-caption")).to_contain_text("At round 5: 1 group")
        await expect(page.locator("#state")).to_have_text("complete")
        await page.locator("#graph").click()
        await expect(page.locator("#agent-summary")).to_contain_text("estimates alone")


async def test_ten_thousand_agents_on_256_nodes(page, tmp_path):
    async with watched(tmp_path, agents=10_000, peer_timeout=600) as run:
        fill_with_nodes(run.coordinator.run, nodes=256, rounds=50)
        await page.goto(run.url)
        await expect(page.locator("#graph-caption")).to_contain_text("300 of the 10,000 agents")
        await expect(page.locator("#node-counts")).to_have_text("256 alive")
        rows, count = page.locator("#series tbody tr"), page.locator("#series-count")
        await expect(count).to_have_text("1 to 100 of 10,000 in all")
        await expect(rows.first).to_be_in_viewport()
        await expect(rows).to_have_count(100)
        await page.click("#series-later")
        await expect(rows.first).to_contain_text("a0100")
        for _ in range(2):
            await page.locator("#series").get_by_role("button", name="agent").click()
            await page.click("#series-later")
        await expect(count).to_have_text("101 to 200 of 10,000 in all")
        await page.locator("#series").get_by_role("button", name="agent").click()
        await expect(rows.first).to_contain_text("a9999")
        await page.fill("#series-filter", "a123")
        await expect(count).to_have_text("10 found among 10,000")
        await rows.first.get_by_role("button").click()
        await expect(page.locator("#agent-name")).to_have_text("a1239")
        await page.locator("#node-tiles i").last.click()
        await expect(page.locator("#nodes td:first-child")).to_have_text(["node-255"])
        await page.fill("#query", "a9999")
        await page.press("#query", "Enter")
        await expect(page.locator("#agent-summary")).to_contain_text("At round 50, a9999 estimates")


async def test_an_operator_sees_the_gain_and_who_is_flagged_evicted_or_down(page, tmp_path):
    settings = {"live": True, "interval": 0.1, "peer_timeout": 1, "grace": 0.5, "valid": "-50:50"}
    rng, rows = np.random.default_rng(0), page.locator("#series tbody tr")
    async with watched(tmp_path, **settings) as run:
        hub, attic = await run.add_node("hub", 6), await run.add_node("attic")
        await run.feed(attic, [0.5, 99])
        await page.goto(run.url)

        async def shows_gain():
            for agent in range(6):
                await run.request("POST", f"/samples?agent={agent}", hub, json=rng.normal())
            return "Pooling" in await page.locator("#gain").inner_text()

        await until(shows_gain)
        await expect(rows.first).to_contain_text(re.compile(r"^attic.* s.*glitches"))
        await run.kill("attic")
        await until(lambda: "attic" not in run.coordinator.run.members)
        await ask(run, "evict", "hub/2")
        await expect(page.locator("#series .evicted")).to_have_count(1)
        await expect(rows.first).to_contain_text("down")
        await expect(page.locator("#node-counts")).to_have_text("1 dead, 1 alive")
        await ask(run, "forget", "attic")
        await expect(rows).to_have_count(6)
        await expect(page.locator("#node-counts")).to_have_text("1 alive")


async def test_an_alert_is_a_click_from_its_picture(page, tmp_path):
    table = weather(100, 6)
    table[90:, 0] = table[70:73, 0] = np.nan
    names = [MARKUP[2], *"bcdef"]
    records = [
        {"agent": names[place], "time": 1_700_000_000 // 3600 * 3600 + 3600 * step, "value": value}
        for (step, place), value in np.ndenumerate(table)
        if not np.isnan(value)
    ]
    async with watched(tmp_path, live=True, interval=0.1) as run:
        await run.feed(await run.add_node("hub", gateway=True), records)
        await page.goto(run.url)
        await expect(page.locator("#alerts tbody tr").first).to_contain_text("No reading since")
        await expect(page.locator("#series th").nth(1)).to_have_text("now")
        await expect(page.locator("#agents-chart")).to_be_visible()
        await expect(page.get_by_text("Live links")).to_have_count(0)
        await page.locator("#alerts").get_by_role("button", name=names[0]).click()
        await expect(page.locator("#agent-track")).to_contain_text("In steps of 1h")
        await expect(page.locator("#agent-track .line")).to_have_count(4)
        drawn = (await run.get("/api/track", agent=names[0]))["columns"]
        np.testing.assert_allclose(np.array(drawn["value"][:90], float), table[:90, 0])
        assert None not in drawn["filled"][70:73] + drawn["forecast"][-24:]

        link = re.search(r"is silent: .* (http\S+)", await ask(run, "status"))[1]
        await page.goto("about:blank")
        await page.goto(link)
        await expect(page.locator("#agent-name")).to_have_text(names[0])
        await expect(page.locator("#agent-track")).to_be_visible()


async def test_an_invited_node_keeps_its_readings(page, tmp_path):
    records = [{"time": 1_700_000_000 + 3600 * step, "value": step % 5} for step in range(30)]
    async with watched(tmp_path, token=TOKEN, live=True, interval=0.1) as run:
        invited = await run.request("POST", "/api/invite", params={"name": "guest"})
        guest = Security((await invited.json())["secret"])
        node = await run.add_node("guest", security=guest)
        headers = {"Authorization": f"Bearer {guest.token}"}
        assert (await run.request("POST", "/samples", node, json=records, headers=headers)).ok
        await page.goto(f"{run.url}/#guest")
        await page.fill("#token", TOKEN)
        await page.press("#token", "Enter")
        await expect(page.locator("#track-note")).to_contain_text("stay on that node's own routes")
        await expect(page.locator("#agent-track")).to_be_hidden()
