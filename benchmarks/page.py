"""Times the page of `explain` for a 2,000-line kernel: making it, and using it in Chromium."""

import shutil
import tempfile
from pathlib import Path
from time import perf_counter

from compile_time import branches, functions, straight
from playwright.sync_api import sync_playwright

import lanewise as lw

# Each is timed in the page, up to the end of the layout that it causes.
ACTIONS = {
    "Select a line": "select(source, source.lines[1500])",
    "Step to a pass": "stepStage(1)",
    "Search": "byId('search').value = 'v77'; search(0); search(1)",
}
TIMED = """() => {{
    const start = performance.now();
    {}; document.body.offsetHeight;
    return performance.now() - start;
}}"""


def main():
    print(f"| Program | Make, s | Size, MB | Open, ms | {', ms | '.join(ACTIONS)}, ms |")
    print("|---" * (4 + len(ACTIONS)) + "|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for shape in (straight, branches, functions):
            start = perf_counter()
            html = lw.compile(shape(2000)).f.explain()
            made = perf_counter() - start
            (path := Path(folder, "page.html")).write_text(html, "utf-8")
            page = browser.new_page(viewport={"width": 1500, "height": 900})
            start = perf_counter()
            page.goto(path.as_uri())
            times = [(perf_counter() - start) * 1e3]
            times += (page.evaluate(TIMED.format(code)) for code in ACTIONS.values())
            cells = " | ".join(f"{each:.0f}" for each in times)
            print(f"| {shape.__name__} | {made:.1f} | {len(html) / 1e6:.1f} | {cells} |")


if __name__ == "__main__":
    main()
