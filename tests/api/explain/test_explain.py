"""The page of `lanewise explain`, in Chromium."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir.target import WEBGPU

EXAMPLES = Path(__file__).parents[3] / "examples"
SOURCE = '''\
@kernel(workgroup=64)
def pick(x: u64[n], at: u32[m], out: Out[u64[m]]):
    """</script><script>document.title = "owned"</script>"""
    tile = shared(u32, 64)
    for g in groups(cdiv(m, 64)):
        i = g * 64 + local_id()
        tile[local_id()] = at[i] if i < m else 0
        barrier()
        if i < m:
            value = x[tile[63 - local_id()]]
            square = value * value
            assert square != 7, "<img src=x onerror=document.title='owned'>"
            out[i] = square + u64(subgroup_lane())
'''


@pytest.fixture(scope="module")
def pick():
    return lw.compile(SOURCE).pick


@pytest.fixture
def opened(browser, tmp_path):
    @contextmanager
    def open_page(html, **settings):
        (tmp_path / "page.html").write_text(html, "utf-8")
        with browser.tab(**settings) as page:
            requests = []
            page.on("request", lambda request: requests.append(request.url))
            page.goto((tmp_path / "page.html").as_uri())
            yield page
        assert len(requests) == 1

    return open_page


def lit(page, pane):
    return "\n".join(page.locator(f"#{pane} .lit .code").all_inner_texts())


def test_pointing_lights_what_a_line_became(opened, pick):
    with opened(pick.explain()) as page:
        page.locator("#source .row", has_text="barrier()").hover()
        assert lit(page, "wgsl").strip() == "workgroupBarrier();"
        assert "barrier" in lit(page, "ir")
        page.locator("#wgsl .row", has_text="let square").hover()
        assert lit(page, "source").strip() == "square = value * value"
        assert "mul" in lit(page, "ir")


def test_the_keyboard_does_the_same(opened, pick):
    with opened(pick.explain()) as page:
        for key in ["Tab", "Home", *["ArrowDown"] * 7]:
            page.keyboard.press(key)
        assert lit(page, "wgsl").strip() == "workgroupBarrier();"
        for key in ["ArrowRight", "ArrowRight", "]"]:
            page.keyboard.press(key)
        assert "workgroupBarrier" in page.inner_text("#wgsl [aria-selected]")
        assert page.input_value("#stage") == "promote"


def test_the_facts(opened, pick):
    with opened(pick.explain()) as page:
        assert "Line 10, x[tile[63 - local_id()]]" in page.inner_text("#checks")
        assert "1 left" in page.inner_text("#checks")
        assert "tile, 256 bytes" in page.inner_text("#bindings")
        assert "out read-write" in page.inner_text("#bindings")
        assert page.inner_text("#needs") == "subgroups"
        costs = [
            int(page.locator("#source .row", has_text=text).locator(".cost").inner_text())
            for text in ("i = g * 64", "value * value")
        ]
        assert costs[0] == 2 and 10 < costs[1] < 40


def test_a_users_text_stays_text(opened, pick):
    with opened(pick.explain()) as page:
        assert page.title() == "pick · Lanewise"
        assert "<img src=x" in page.inner_text("#source")
        assert page.locator("img").count() == 0


def test_light_and_dark(opened, pick):
    brightness = """() => ["backgroundColor", "color"].map((name) =>
        Number(getComputedStyle(document.body)[name].match(/\\d+/g)[1]))"""
    with opened(pick.explain(), color_scheme="light") as page:
        back, text = page.evaluate(brightness)
        assert back - text > 150
        page.emulate_media(color_scheme="dark")
        back, text = page.evaluate(brightness)
        assert text - back > 150


def test_a_notebook_gets_the_same_view(opened, pick):
    with opened(pick._repr_html_()) as page:
        frame = page.frame_locator("iframe")
        frame.locator("#source .row", has_text="barrier()").hover()
        assert lit(frame, "wgsl").strip() == "workgroupBarrier();"


def test_a_graph_is_drawn_before_and_after(opened, reference):
    fused = lw.fuse(lambda x: (lw.ops.take(x + 1, x) * 2).T)
    fused(np.zeros((3, 4), "i4"))
    with opened(fused._repr_html_()) as page:
        frame = page.frame_locator("iframe")
        before, after = (frame.locator("svg").nth(k).text_content() for k in (0, 1))
        assert "take, multiply" in after and "take, multiply" not in before
        frame.locator("[data-view]", has_text="take").last.click()
        assert "def take" in frame.locator("#source").inner_text()


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.lw")), ids=lambda path: path.stem)
def test_every_statement_maps_to_a_source_line(path):
    module = lw.load(path)
    for kernel in (module[name] for name in module if isinstance(module[name], lw.Kernel)):
        shader = kernel._shown({}).shader(WEBGPU)
        for line, span in zip(shader.text.splitlines(), shader.source_map, strict=True):
            assert not line.strip() or (span and not span.is_nowhere), line
