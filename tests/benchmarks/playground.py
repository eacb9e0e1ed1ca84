"""How long the playground takes from a changed answer to the new picture.

    python tests/benchmarks/playground.py [--screenshot FILE]

Each change is made in Chromium on the opening page, as soon as the one before it is drawn, and so
while the other seeds of that one are still running.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import time

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from playwright.sync_api import expect, sync_playwright

import slsforge as sf
from slsforge.teach.playground import api, menus

CHANGES = [
    ("A-reference", "previous-center"),
    ("B-usage", "selected-and-discarded"),
    ("A-step", "variance-scaling"),
    ("B-base", "mirrored"),
    ("A-reference", "best-mean"),
    ("B-step", "two-point"),
    ("A-usage", "best-discarded"),
    ("B-memory", "exponential"),
    ("A-center", "anticipated-shift"),
    ("B-shape", "diagonal"),
]
# The page asks for a frame before it clears aria-busy, so the task after that frame sees it drawn.
TIMED_CHANGE = """([id, part]) => new Promise((resolve, reject) => {
  const select = document.getElementById(id), panel = document.getElementById(`panel-${id[0]}`);
  const start = performance.now();
  select.value = part;
  select.dispatchEvent(new Event("change"));
  new MutationObserver((_, observer) => {
    observer.disconnect();
    if (!panel.querySelector(".refusal").hidden) reject(new Error(`${id} = ${part} is refused`));
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  }).observe(panel, { attributeFilter: ["aria-busy"] });
})"""


def processor_times():
    scene = menus.catalog()["figure"]["scene"] | {"generations": 150}
    times = {}
    for name in sf.recipe_names():
        start = time.process_time()
        api.encoded(api.run({"recipe": name, "scene": scene}, lambda: None))
        times[name] = 1000 * (time.process_time() - start)
    slowest = max(times, key=times.get)
    print(
        f"The server's processor time for a run, over {len(times)} recipes: median "
        f"{statistics.median(times.values()):.0f} ms, most {times[slowest]:.0f} ms ({slowest})"
    )


def settle(page):
    expect(page.locator(".crowd")).to_contain_text(["of 100 seeds"] * 2, timeout=120_000)


def redraw_times(page):
    times = [page.evaluate(TIMED_CHANGE, change) for change in CHANGES]
    print(
        f"From a changed answer to the picture, over {len(times)} changes: median "
        f"{statistics.median(times):.0f} ms, most {max(times):.0f} ms"
    )


def screenshot(page, file):
    page.evaluate(TIMED_CHANGE, CHANGES[0])
    page.fill("#time", "6")
    settle(page)
    page.evaluate("document.activeElement.blur()")
    page.wait_for_timeout(3000)
    page.screenshot(path=file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshot", help="Save a picture of the page instead.")
    file = parser.parse_args().screenshot
    command = [sys.executable, "-m", "slsforge", "playground", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as playwright:
                chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = chromium.new_page(viewport={"width": 1440, "height": 860})
                page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
                settle(page)
                screenshot(page, file) if file else redraw_times(page)
        finally:
            server.terminate()
    if not file:
        processor_times()


if __name__ == "__main__":
    main()
