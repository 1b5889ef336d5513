"""An operator's day and an engineer's day, in Chromium. Set COILSIGHT_SCREENSHOTS to a folder to see each page."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect
from support.browser import CHROMIUM, chromium
from support.station import PATIENCE_S, Strip, running_station, until
from support.stores import defect_table

from coilsight.line.records import Alarm
from coilsight.station import models
from coilsight.station.server import serve
from coilsight.store.coils import Verdict, WholeCoil
from coilsight.store.store import Store

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="install chromium")

HOSTILE = '=1+1 ../x <img src=x onerror="alert(1)"><script>'


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_S * 1000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that must end without a script error, a blocked resource or a request to another address."""
    page, faults = browser.new_page(viewport={"width": 1600, "height": 900}), []
    page.set_default_timeout(PATIENCE_S * 1000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on(
        "request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(sent.url)
    )
    yield page
    page.close()
    assert faults == []


def snap(page, name):
    if folder := os.environ.get("COILSIGHT_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def answer(page, button, **fields):
    for name, text in fields.items():
        page.locator(f"dialog [name={name}]").fill(text)
    page.locator("dialog").get_by_role("button", name=button).click()


def expect_picture(image):
    expect(image).to_be_visible()
    until(lambda: image.evaluate("(image) => image.naturalWidth"))


def test_an_operators_day(page, tmp_path):
    with running_station(tmp_path) as station:
        line, store, strip = station.line, station.store, Strip()
        page.goto(station.url)
        page.get_by_label("Your name").fill("shift A")
        page.get_by_label("Your name").blur()
        strip.play("00470")
        expect(page.locator("#coil")).to_have_text("00470")
        expect(page.locator("#action")).to_have_text("No alarm")
        brightness = "(canvas) => canvas.getContext('2d').getImageData(40, canvas.height / 2, 1, 1).data[0]"
        for canvas in page.locator(".strips canvas").all():
            until(lambda canvas=canvas: canvas.evaluate(brightness) > 50)
        snap(page, "calm")

        # A hole is frozen with its action and countdown, and the space bar acknowledges it.
        strip.play("C2", marks_per_mpx=2, mix={"hole": 1}, harmless_share=0)
        expect(page.locator("#action")).to_have_text("open stands")
        expect(page.locator("#what")).to_have_text("hole")
        expect_picture(page.locator("#frozen"))
        expect(page.locator("#metres")).to_have_text(re.compile(r"^(8,99\d|9,000) m"))
        until(lambda: all(camera["frames"] == 16 for camera in line.status()["cameras"]))
        expect(page.locator("#seconds")).to_have_text("Stands")
        snap(page, "alarm")

        def acknowledged_by_key():
            page.keyboard.press("Space")  # It misses an alarm that has only just come on screen.
            page.wait_for_timeout(1000)
            return any(alarm.acknowledged_by for alarm in line.alarms())

        until(acknowledged_by_key)
        expect(page.locator("#alarms")).to_contain_text("✓ shift A")
        until(lambda: "shift A" in [alarm["acknowledged_by"] for alarm in store.alarms.search()])

        # The rest follow the operator to other pages until they are acknowledged.
        page.get_by_role("link", name="Coils", exact=True).click()
        expect(page.locator("#banner")).to_contain_text("OPEN STANDS")
        page.locator("#banner").click()
        press(page, "Acknowledge all")
        answer(page, "Acknowledge")
        until(lambda: sum(bool(alarm.acknowledged_by) for alarm in line.alarms()) >= 3)

        press(page, "Set ID")
        answer(page, "Set ID", coil=HOSTILE)
        expect(page.locator("#coil")).to_have_text(HOSTILE)
        press(page, "End coil")
        answer(page, "End coil")
        expect(page.locator("#recent a")).to_have_text([f"{HOSTILE}fail", "00470pass"])

        # The strip moves on, but the cameras send nothing.
        line.signals.set_speed(15.0)
        expect(page.locator("#alarms")).to_contain_text("Camera top is blind")
        expect(page.locator("[data-side=top] p")).to_have_text("top is blind")
        expect(page.locator("#alarms .item", has_text="hole").first).to_contain_text(re.compile(r"\d+ s$"))
        snap(page, "blind")
    expect(page.locator("#offline")).to_be_visible()


def test_an_engineers_day(page, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "NICENESS", 0)  # Other tests would starve it.
    with running_station(tmp_path) as station:
        line, store, strip = station.line, station.store, Strip()
        strip.play("H1", lose_frame=6, roll=True)
        for name in ("C2", "C3", "C4", "C5"):
            strip.play(name, marks_per_mpx=4, mix={"hole": 1, "fold": 1})
        until(lambda: len(store.coils.search()) == 4)

        # The held coil comes first. It shows why, with its roll marks, and is released under a name.
        page.goto(f"{station.url}/coils")
        expect(page.locator("#rows a")).to_have_text(["H1", "C4", "C3", "C2"])
        snap(page, "coils")
        page.get_by_label("Search by coil ID").fill("h")
        expect(page.locator("#rows a")).to_have_text(["H1"])
        page.get_by_role("link", name="H1").click()
        expect(page.locator("#reasons")).to_contain_text("coverage")
        expect(page.locator("#gaps")).to_contain_text("1.5 to 1.8 m")
        expect(page.locator("#rolls")).to_contain_text(re.compile(r"every 25\d\.\d mm"))
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Report").click()
        expect(opened.value.locator("h1")).to_have_text("Coil H1")
        snap(opened.value, "report")
        opened.value.close()
        press(page, "Release")
        answer(page, "Release", person="quality", reason="that stretch is cropped")
        expect(page.locator("#verdict")).to_have_text("released")
        expect(page.locator("#history")).to_contain_text("quality: that stretch is cropped")
        snap(page, "held")

        # A failed coil leads from its reason to the offender's picture.
        page.goto(f"{station.url}/coils?verdict=fail")
        page.locator("#rows a").first.click()
        page.locator("#reasons").get_by_role("button", name="Show").click()
        expect(page.locator("#defect h2")).to_contain_text("hole")
        expect_picture(page.locator("#defect img"))
        snap(page, "coil")

        # Labelling by keyboard: a slip is taken back, and quick presses each reach their own candidate.
        page.get_by_role("link", name="Review").click()
        expect_picture(page.locator("#crop"))
        page.keyboard.press("0")
        expect(page.locator("#progress")).to_have_text("1 label in the store")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#progress")).to_have_text("0 labels in the store")
        press(page, "Retrain on the labels")
        expect(page.locator("#training")).to_contain_text("label some more")
        for key in ["ArrowRight", *["Enter"] * 24]:
            page.keyboard.press(key)
        expect(page.locator("#progress")).to_have_text("24 labels in the store")
        assert store.defects.labels().height == 24

        # Retrain, compare, switch and roll back, while the same coil runs on.
        first, running = line.model_id, line.status()["coil"]["key"]
        press(page, "Retrain on the labels")
        expect(page.locator("#comparison tr")).to_contain_text(
            ["held-out coil", "Old: line.model", "New: retrained"]
        )
        snap(page, "review")
        press(page, "Switch")
        answer(page, "Switch", reason="a trial")
        expect(page.locator("#models .item").first).to_contain_text("in use")
        second = line.model_id
        press(page, "Roll back")
        answer(page, "Roll back")
        expect(page.locator("#models .item").last).to_contain_text("in use")
        assert first == line.model_id != second and line.status()["coil"]["key"] == running
        press(page, "Switch")
        answer(page, "Switch")
        expect(page.locator("#models .item").first).to_contain_text("by quality")
        until(lambda: store.documents.switches()[0]["model"] == second)

        page.get_by_role("link", name="Health").click()
        expect(page.locator("#cameras tr")).to_have_count(2)
        expect(page.locator("#cameras tr").first).to_contain_text("1 of 40")
        expect(page.locator("#rates")).to_contain_text("roll mark")
        snap(page, "health")
        page.get_by_role("link", name="API").click()
        expect(page.locator("#routes")).to_contain_text("/api/models/rollback")
        snap(page, "api")

    with running_station(tmp_path) as station:
        assert station.line.model_id == second


def test_a_coil_of_200_000_defects_zooms_down_to_one(page, tmp_path):
    table = defect_table(200_000, HOSTILE, length_m=5000)
    lone = table.tail(1).with_columns(
        pl.lit(HOSTILE).alias("class"),
        defect=pl.lit(2**25 + 1, pl.Int64),
        side=pl.lit("top"),
        down_m=2500.0,
        cross_mm=500.0,
    )
    facts = {"coil": HOSTILE, "length_m": 5000.0, "width_mm": 1000.0, "sides": "both"}
    with Store(tmp_path / "store.db") as store:
        store.coils.add(
            [WholeCoil(facts, pl.concat([table.head(-1), lone]), verdict=Verdict("hold", HOSTILE))]
        )
    with serve(database=tmp_path / "store.db", port=0) as station:
        page.goto(station.url)
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.locator("#in-view")).to_have_text("200,000 of 200,000 defects in view")
        for shown in ("#name", "#reasons"):
            expect(page.locator(shown)).to_have_text(HOSTILE)
        snap(page, "large")
        for _ in range(10):
            press(page, "Zoom in")
        inside = table.filter(
            (pl.col("down_m") - 2500).abs() <= 5000 / 2**11 + pl.col("length_mm") / 2000
        ).height
        expect(page.locator("#in-view")).to_have_text(f"{inside + 1} of 200,000 defects in view")
        for name in ("scratch", "hole"):
            page.locator("#legend").get_by_role("button", name=name).click()
        expect(page.locator("#in-view")).to_have_text("1 of 200,000 defects in view")
        size, em = (
            page.locator("#map").bounding_box(),
            page.evaluate("parseFloat(getComputedStyle(document.body).fontSize)"),
        )
        page.locator("#map").click(position={"x": size["width"] / 2 + 2 * em, "y": size["height"] / 4})
        expect(page.locator("#defect h2")).to_have_text(f"{HOSTILE}defect {2**25 + 1}")
        assert page.locator("main img, main script").count() == 0


def test_a_long_defect_stays_on_screen_and_in_the_mill_until_its_tail_has_passed(page, tmp_path):
    with running_station(tmp_path) as station:
        state = page.request.get(f"{station.url}/api/live").json()
        now = datetime.now(UTC)
        note = Alarm("note", "defect", "note", "", now, from_m=70, to_m=70, to_mill_m=55)
        long = Alarm(
            "long", "defect", "open_stands", "", now, from_m=10, to_m=60, to_mill_m=-5, acknowledged_by="A"
        )
        state["alarms"] = [long.summary(), note.summary()]
        page.route("**/api/live?*", lambda route: route.fulfill(json=state))
        page.goto(station.url)
        expect(page.locator(".countdown b")).to_have_text(["Now", "45 m"])
        page.unroute_all(behavior="ignoreErrors")
