"""The step-through page, in a real browser."""

import shutil

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.helpers import absent, peer
from tests.show.reading import LABELS
from tinygrad_edu import Value


@pytest.fixture(scope="module")
def browser():
    playwright = peer("playwright.sync_api")
    path = shutil.which("chromium") or absent("chromium is not on PATH: apt install chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, and fails the test if that raises an error or asks for anything else."""
    file, faults, contexts = tmp_path / "steps.html", [], []

    def visit(content, **options):
        if isinstance(content, str):
            file.write_text(content, encoding="utf-8")
        else:
            tg.explain(content).save(file)
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda x: x.url == file.as_uri() or faults.append(x.url))
        page.goto(file.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def small():
    a, b = Value(2, "a"), Value(-3, "b")
    return a * b - a


def box(page, selector):
    return [text for text in page.locator(f"{selector} text").all_text_contents() if text]


def test_stepping_fills_in_the_data_and_then_the_gradients(visit):
    page = visit(small())
    assert box(page, ".n0") == ["a", "data 2"] and box(page, ".n2") == ["v1", " = a * b"]
    page.click("#next")
    assert box(page, ".node.lit") == ["v1", " = a * b", "data -6"]
    assert page.locator(".edge.lit").count() == 2

    page.locator("#slider").fill("5")
    assert box(page, ".node.lit")[0] == "f" and page.locator(".edge.lit.e3_1").count() == 1
    assert box(page, ".receiving") == ["a", "data 2", "grad -1 + ?"]
    page.keyboard.press("ArrowRight")  # the slider has the focus, and must not move twice
    assert page.inner_text("#lines").startswith("df/da += df/dv1 * b = 1 * (-3) = -3")
    assert box(page, ".n0")[-1] == "grad -4" and box(page, ".n1") == ["b", "data -3"]

    page.keyboard.press("ArrowLeft")
    page.click("#back")
    assert box(page, ".n0") == ["a", "data 2"]
    page.keyboard.press("End")
    assert page.is_disabled("#next") and box(page, ".n1")[-1] == "grad 2"


def test_labels_appear_as_typed_and_run_nothing(visit):
    result = sum(Value(1.0, label) for label in LABELS)
    result.label = "</title><script>throw 1</script>"
    page = visit(result)
    assert page.locator("#lines p").all_inner_texts() == [f"{label} = 1" for label in LABELS]
    assert set(LABELS) <= set(box(page, "svg")) and result.label in page.title()


@pytest.mark.parametrize(("width", "height"), [(360, 640), (1920, 1080)], ids=["phone", "hall"])
def test_the_current_box_and_the_controls_are_in_view_and_legible(visit, width, height):
    y = Value([0.5, 1.0], "x")
    for _ in range(15):
        y = np.tanh(y * [1.0, 2.0])
    page = visit(y.sum(), viewport={"width": width, "height": height})
    for step in (1, 30, 50):
        page.locator("#slider").fill(str(step))
        pane, lit = (page.locator(x).bounding_box() for x in ("#picture", ".node.lit"))
        assert 0 <= lit["y"] < lit["y"] + lit["height"] <= pane["height"]
        assert 0 <= lit["x"] < lit["x"] + lit["width"] <= pane["width"]
    assert page.locator(".node.lit text").first.bounding_box()["height"] >= max(12, height / 55)
    button = page.locator("#next").bounding_box()
    assert button["x"] + button["width"] <= width and button["y"] + button["height"] <= height


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_follows_the_colour_scheme(visit, scheme):
    page = visit(small(), color_scheme=scheme)
    red = "key => Number(getComputedStyle(document.body)[key].match(/\\d+/)[0])"
    lightness = page.evaluate(red, "backgroundColor") - page.evaluate(red, "color")
    assert lightness > 150 if scheme == "light" else lightness < -150


def test_two_explanations_in_a_notebook_step_apart(visit):
    page = visit("".join(tg.explain(y)._repr_html_() for y in (small(), Value(1.0, '"') * 2)))
    first, second = page.frames[1:]
    first.click("#next")
    page.keyboard.press("ArrowRight")
    assert (first.inner_text("#count"), second.inner_text("#count")) == (
        "step 3 of 9",
        "step 1 of 5",
    )
    assert second.inner_text("#lines") == '" = 1'
