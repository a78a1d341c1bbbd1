"""The report in a browser."""

import html
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

HOSTILE = "</script><script>alert(1)</script><img src=x onerror=alert(2)>"
QUIET = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]

PROBLEMS = {
    "ode": f"""
        parameters.gamma = "uniform(0.1, 2)"
        fields.u = {{ equation = "u_t = -gamma*u", initial = 5 }}
        data.log = {{ file = "decay.csv", observe."{HOSTILE}" = "u + noise(0.05)" }}
    """,
    "line": """
        domain.x = [0, 1]
        parameters.D = "loguniform(0.01, 1)"
        method.cells = 16
        [fields.u]
        equation = "u_t = D*u_xx"
        initial = "sin(pi*x) + noise(0.5, length=0.3)"
        boundary.all = "u = 0"
        [data.log]
        file = "rod.csv"
        observe.u = "u + noise(0.01)"
    """,
    "plane": """
        domain = { x = [0, 2], y = [0, 1], t = [0, 1] }
        method = { cells = 6, dt = 0.1 }
        [fields.u]
        equation = "u_t = 0.1*lap(u) + noise(0.1, length=0.3)"
        initial = "sin(pi*x)*sin(pi*y)"
        boundary.all = "u = 0"
    """,
    "video": """
        domain = { x = [0, 1], periodic = ["x"] }
        method = { cells = 16, video.epochs = 2 }
        data.clips = { file = "clips.npy", dt = 0.05, observe.frames = "decode(u + noise(0.05))" }
        [fields.u]
        equation = "u_t + u_x = noise(0.01, length=0.2)"
        initial = "sin(2*pi*x) + noise(0.1, length=0.2)"
    """,
    "neural": """
        domain = { x = [0, 1], t = [0, 1] }
        method = { engine = "neural", neural.iterations = 10 }
        [fields.u]
        equation = "u_t = 0.1*u_xx"
        initial = "sin(pi*x)"
        boundary.all = "u = 0"
    """,
}
MOVING = ["line", "plane", "video", "neural"]


def write_data(folder):
    random = np.random.default_rng(1)
    t = np.linspace(0, 4, 80)
    decay = np.c_[t, 5 * np.exp(-0.5 * t) + random.normal(0, 0.05, t.size)]
    np.savetxt(folder / "decay.csv", decay, delimiter=",", header=f"t,{HOSTILE}", comments="")
    rows = [
        f"{run},{t},{x},{a * np.exp(-0.1 * np.pi**2 * t) * np.sin(np.pi * x) + noise}"
        for run, a in [("first", 1), (HOSTILE, 0.3)]
        for t in np.arange(21) / 20
        for x, noise in zip([0.25, 0.5, 0.75], random.normal(0, 0.01, 3), strict=True)
    ]
    (folder / "rod.csv").write_text("\n".join(["run,t,x,u", *rows]))
    t, y, x = np.ogrid[0:2:0.05, 1.5:-1.5:16j, 0:1:0.0625]
    np.save(folder / "clips.npy", (255 * (y < np.sin(2 * np.pi * (x - t)))).astype(np.uint8))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    write_data(folder)
    for name, problem in PROBLEMS.items():
        (folder / f"{name}.toml").write_text(problem)
        command = "fit" if "observe" in problem else "simulate"
        arguments = ["latentfem", command, f"{name}.toml", "--out", name, "--quiet"]
        subprocess.run(arguments, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        # Chromium cannot use its sandbox as root.
        yield playwright.chromium.launch(
            executable_path=chromium, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def show(browser, runs):
    """Opens a report. Any error, dialog or request from it fails the test."""
    pages, faults = [], []

    def open_report(name, width=1100, **settings):
        url = (runs / name / "report.html").as_uri()
        page = browser.new_page(viewport={"width": width, "height": 900}, **settings)
        for event in ["console", "pageerror", "dialog"]:
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda request: request.url == url or faults.append(request))
        page.goto(url)
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert faults == []


def moment(page):
    return page.locator(".slider .shown").first


@pytest.mark.parametrize("name", PROBLEMS)
def test_it_opens_with_the_verdict_and_fits_a_phone_and_paper(show, runs, name):
    page = show(name, width=375)
    verdict = json.loads((runs / name / "summary.json").read_text())["verdict"]
    expect(page.locator(".verdict")).to_be_in_viewport()
    expect(page.locator(".verdict")).to_contain_text(f"{verdict['headline']} {verdict['reason']}")
    assert page.locator("h2").first.inner_text() == "The model"
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert all(page.locator(".x-label, .y-label, .z-label").all_text_contents())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.pdf().startswith(b"%PDF")


def test_the_answer_is_the_summarys_and_a_derivative_is_a_fraction(show, runs):
    page = show("ode")
    fitted = json.loads((runs / "ode" / "summary.json").read_text())["parameters"]["gamma"]
    assert page.locator(".answer math").text_content() == "γ"
    shown = float(page.locator(".answer strong").inner_text())
    assert shown == pytest.approx(fitted["estimate"], abs=1e-3)
    above, below = page.locator(".main mfrac > *").all()
    assert (above.text_content(), below.text_content()) == ("du", "dt")
    assert above.bounding_box()["y"] + above.bounding_box()["height"] <= below.bounding_box()["y"]


@pytest.mark.parametrize("name", MOVING)
def test_the_keyboard_moves_every_figure_of_a_player(show, name):
    page = show(name)
    figures = page.locator(".take").first.locator("figure").all()
    slider, seen = page.get_by_label("Time", exact=True).first, []
    for key in ["Home", "End"]:
        slider.press(key)
        seen.append([moment(page).inner_text(), *(figure.screenshot() for figure in figures)])
    assert seen[0][0] == "t = 0" and len(figures) >= 2
    assert all(first != last for first, last in zip(*seen, strict=True))


def test_play_runs_until_it_is_paused(show):
    page = show("line")
    page.clock.install()
    page.clock.pause_at("2100-01-01")
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(250)
    page.get_by_role("button", name="Pause").click()
    page.clock.run_for(250)
    assert moment(page).inner_text() == "t = 0.65"


def test_choosing_a_run_changes_the_field_and_the_sensors(show):
    page = show("line")
    players = page.locator(".player").all()
    before = [player.locator("figure:visible").first.screenshot() for player in players]
    page.locator("select").first.select_option(label=f"Run {HOSTILE}")
    after = [player.locator("figure:visible").first.screenshot() for player in players]
    assert len(players) == 2 and before[0] != after[0] and before[1] != after[1]


@pytest.mark.parametrize("scripts", [False, True])
def test_without_scripts_and_in_print_there_is_a_labelled_still(show, scripts):
    page = show("line", java_script_enabled=scripts)
    page.emulate_media(media="print" if scripts else "screen")
    expect(page.locator("button:visible, input:visible, select:visible")).to_have_count(0)
    expect(page.locator(".slider .frames > :visible")).to_have_text(["t = 0.5"])
    expect(page.locator(".take-name:visible").first).to_have_text("Run first")
    expect(page.locator(".chart .frames > :visible")).to_have_count(1)


def test_a_hostile_name_stays_text(show):
    page = show("ode")
    assert page.locator("script").count() == 1 and page.locator("img").count() == 0
    expect(page.locator("figcaption", has_text=HOSTILE).first).to_be_visible()
    expect(page.locator("dd math", has_text=HOSTILE)).to_be_visible()


def test_the_slider_works_in_a_notebooks_frame(show, runs):
    page = show("ode")
    report = html.escape((runs / "plane" / "report.html").read_text(encoding="utf-8"))
    page.set_content(f'<iframe sandbox="allow-scripts" width="900" srcdoc="{report}"></iframe>')
    frame = page.frame_locator("iframe")
    frame.get_by_label("Time", exact=True).press("End")
    expect(moment(frame)).to_have_text("t = 1")
