"""The page of `lanewise explain`, in Chromium."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.emit.portable import BROWSER

EXAMPLES = Path(__file__).parents[3] / "examples"
WIDE, NARROW = {"width": 1500, "height": 800}, {"width": 800, "height": 700}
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
        with browser.tab(**{"viewport": WIDE} | settings) as page:
            requests = []
            page.on("request", lambda request: requests.append(request.url))
            page.goto((tmp_path / "page.html").as_uri())
            yield page
        assert len(requests) == 1

    return open_page


def lit(page, pane):
    return "\n".join(page.locator(f'#{pane} [data-light="lit"] .code').all_inner_texts())


def row(page, pane, text):
    return page.locator(f"#{pane} .row", has_text=text).first


def is_in_view(found):
    return found.evaluate("""(row) => {
        const [own, pane] = [row, row.closest(".pane")].map((each) => each.getBoundingClientRect());
        return own.top >= pane.top - 1 && own.bottom <= pane.bottom + 1 && own.right <= pane.right + 1;
    }""")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_pointing_lights_what_a_line_became(opened, pick):
    with opened(pick.explain()) as page:
        page.locator("#source .row", has_text="barrier()").hover()
        assert lit(page, "wgsl").strip() == "workgroupBarrier();"
        assert "barrier" in lit(page, "ir")
        page.locator("#wgsl .row", has_text="let square").hover()
        assert lit(page, "source").strip() == "square = value * value"
        assert "mul" in lit(page, "ir")


def test_a_lines_own_wgsl_comes_into_view_and_no_helper_does(opened):
    build = lw.load(EXAMPLES / "hash_table.lw").build
    with opened(build.explain(), viewport=NARROW) as page:
        lines = page.locator("#source .row[data-cost]:not(.fold)")
        assert lines.count() > 5
        for line in lines.all()[::-1]:
            line.hover()
            assert any(map(is_in_view, page.locator('#wgsl [data-light="lit"]').all()))
        assert "fn note_fault" not in page.inner_text("#wgsl")


def test_the_later_line_of_a_statement_lights_the_whole(opened):
    f = lw.compile("def f(a: u32, b: u32) -> u32:\n    return min(\n        a * 77,\n b)").f
    with opened(f.explain()) as page:
        row(page, "source", "a * 77").hover()
        assert "77u" in lit(page, "wgsl")


def test_a_selection_stays(opened, pick):
    with opened(pick.explain()) as page:
        row(page, "source", "barrier()").click()
        row(page, "source", "value * value").hover()
        press(page, "]", "]")
        assert lit(page, "wgsl").strip() == "workgroupBarrier();" and "barrier" in lit(page, "ir")
        press(page, "Escape")
        assert not lit(page, "wgsl")
        row(page, "source", "out[i] =").hover()
        assert "out[" in lit(page, "wgsl")


def test_a_helper_is_folded_until_it_is_wanted(opened, pick):
    with opened(pick.explain()) as page:
        assert "fn u64_mul(" not in page.inner_text("#wgsl")
        row(page, "source", "value * value").click()
        assert "u64_mul" in page.inner_text('#wgsl .fold[data-light="called"]')
        page.locator("#line button", has_text="u64_mul").click()
        assert is_in_view(row(page, "wgsl", "fn u64_mul("))
        assert "fn u64_add(" not in page.inner_text("#wgsl")
        page.locator("#wgsl .fold", has_text="helpers").first.click()
        assert "fn u64_mul(" not in page.inner_text("#wgsl")


def test_each_pass_says_what_it_does_and_marks_what_it_changed(opened):
    text = "@kernel\ndef f(x: u32[n], out: Out[u32[n]]):\n    for i in grid(n):\n"
    text += "        a = x[i] // 8\n        out[i] = (a ^ x[i]) + (a | 5)"
    with opened(lw.compile(text).f.explain()) as page:
        page.select_option("#stage", "constants")
        assert page.inner_text("#summary").startswith("Turns division by a constant")
        marked = [page.locator(f'#ir [data-mark="{x}"] .code').all_inner_texts() for x in "-+"]
        assert [[line.split()[3] for line in lines] for lines in marked] == [
            ["floordiv"],
            ["shr"],
        ]
        assert page.locator("#stage option:disabled", has_text="unroll (no change)").count() == 1


def test_the_keyboard_reaches_everything(opened, pick):
    with opened(pick.explain(), viewport=NARROW) as page:
        press(page, *["Tab"] * 4, *["ArrowDown"] * 6)
        assert lit(page, "wgsl").strip() == "workgroupBarrier();"
        press(page, "ArrowRight")
        assert "workgroupBarrier" in page.inner_text('#wgsl [aria-selected="true"]')
        press(page, "ArrowRight", "]")
        assert page.input_value("#stage") == "promote" and "barrier" in lit(page, "ir")
        press(page, "n")
        assert page.get_attribute('#ir [aria-selected="true"]', "data-mark") in ("+", "-")
        press(page, "/", *"let square", "Enter", "Escape", "Enter")
        assert "fn u64_mul(" in page.inner_text('#wgsl [aria-selected="true"]')
        press(page, "ArrowUp", "Enter")
        assert "fn u64_mul(" not in page.inner_text("#wgsl")
        press(page, "?")
        assert page.is_visible("#keys")


def test_search_looks_inside_folds_and_takes_any_text(opened, pick):
    with opened(pick.explain()) as page:
        page.fill("#search", "fn U32_mulhi(")
        assert page.inner_text("#matches") == "1 line"
        press(page, "Enter")
        assert page.inner_text("#matches") == "1 of 1"
        assert page.inner_text("#wgsl mark") == "fn u32_mulhi("
        page.fill("#search", "<img src=x")
        assert page.inner_text("#source mark") == "<img src=x" and not page.locator("img").count()


def test_a_narrow_window_shows_whole_statements(opened, pick):
    with opened(pick.explain(), viewport=NARROW) as page:
        overflows = "(all) => all.filter((x) => x.scrollWidth > x.clientWidth).length"
        assert page.eval_on_selector_all("html, .pane, .row:not(.fold) .code", overflows) == 0
        assert page.locator("#wgsl").bounding_box()["width"] > 700


@pytest.mark.parametrize("in_notebook", [False, True])
def test_the_shader_is_copied_and_downloaded_exactly(in_notebook, opened, pick):
    html = pick._repr_html_() if in_notebook else pick.explain()
    with opened(html.replace("<iframe", "<textarea></textarea><iframe")) as page:
        inside = page.frame_locator("iframe") if in_notebook else page
        with page.expect_download() as download:
            inside.locator("#download").click()
        assert download.value.suggested_filename == "pick.wgsl"
        shader = download.value.path().read_text("utf-8")
        assert shader == pick._shown({}).shader(BROWSER).text
        inside.locator("#copy").click()
        page.evaluate("document.body.prepend(document.createElement('textarea'))")
        page.locator("textarea").first.focus()
        press(page, "Control+v")
        assert page.locator("textarea").first.input_value() == shader


def test_a_long_listing_draws_only_what_is_near(opened):
    body = "".join(f"        v = (v >> 1) ^ {k + 1000}\n" for k in range(900))
    text = f"@kernel\ndef f(x: InOut[u32[n]]):\n    for i in grid(n):\n        v = x[i]\n{body}"
    with opened(lw.compile(text + "        x[i] = v").f.explain()) as page:
        assert page.locator("#wgsl .row").count() <= 400
        page.fill("#search", "^ 1654")
        press(page, "Enter")
        assert all(
            is_in_view(page.locator(f'#{x} [data-light="lit"]').first)
            for x in ("source", "wgsl", "ir")
        )


def test_the_facts(opened, pick):
    with opened(pick.explain()) as page:
        assert "Line 10, x[tile[63 - local_id()]]" in page.inner_text("#checks")
        assert "1 left" in page.inner_text("#checks")
        assert "tile, 256 bytes" in page.inner_text("#bindings")
        assert "out read-write" in page.inner_text("#bindings")
        assert page.inner_text("#needs") == "subgroups"
        assert row(page, "source", "i = g * 64").get_attribute("data-cost") == "2"
        page.locator("#costliest button", has_text="value * value").click()
        assert "64-bit products are made of 32-bit ones" in page.inner_text("#line")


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
        page.click("#theme")
        back, text = page.evaluate(brightness)
        assert back - text > 150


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
