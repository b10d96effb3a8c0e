"""Draws the README's picture and the manual's. Needs Chromium."""

import io
import runpy
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import lanewise as lw

DOCS = Path(__file__).parent
EXAMPLES = DOCS.parent / "examples"
HEIGHT = 560


def screenshot(browser, kernel, line, size, scheme, keys=""):
    page = browser.new_page(viewport={"width": size[0], "height": size[1]}, color_scheme=scheme)
    page.set_content(kernel.explain())
    page.locator("#source .row", has_text=line).click()
    for key in keys:
        page.keyboard.press(key)
    page.evaluate("document.activeElement.blur()")
    return Image.open(io.BytesIO(page.screenshot()))


def main():
    tracer, ntt = (lw.load(EXAMPLES / f"{name}.lw") for name in ("path_tracer", "ntt"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = screenshot(browser, tracer.render, "tint *= sphere", (1040, HEIGHT), "dark")
        manual = screenshot(browser, ntt.butterflies, "even, odd =", (1500, 820), "light", "]]]")
    manual.quantize(128).save(DOCS / "explain.png", optimize=True)
    with tempfile.TemporaryDirectory() as folder:
        runpy.run_path(str(EXAMPLES / "path_tracer.py"))["main"](f"{folder}/a.png", 128, HEIGHT)
        scene = Image.open(f"{folder}/a.png").crop((70, 0, 770, HEIGHT))
    both = Image.new("RGB", (page.width + scene.width, HEIGHT))
    both.paste(page, (0, 0))
    both.paste(scene, (page.width, 0))
    both.save(DOCS / "path_tracer.webp", quality=88)


if __name__ == "__main__":
    main()
