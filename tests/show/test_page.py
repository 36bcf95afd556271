"""The step-through page, in a real browser."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.show.reading import LABELS
from tinygrad_edu import Value, nn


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
    return [text for text in page.locator(f"{selector} text:visible").all_text_contents() if text]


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
    assert page.inner_text(".line") == "df/da += df/dv1 * b = 1 * (-3) = -3"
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
    assert set(LABELS) <= set(box(page, "#picture")) and result.label in page.title()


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


SCREENS = pytest.mark.parametrize(
    "viewport",
    [{"width": 360, "height": 640}, {"width": 1280, "height": 720}],
    ids=["phone", "hall"],
)
STEPS_THAT_LOSE_AN_END = """() => {
  const within = (element, pane) => {
    const [a, b] = [element.getBoundingClientRect(), pane.getBoundingClientRect()];
    return a.left > b.left - 2 && a.right < b.right + 2
      && a.top > b.top - 2 && a.bottom < b.bottom + 2;
  };
  const seen = (kind) => [...document.querySelectorAll(`.node.${kind}`)].some(
    (box) => within(box, box.closest("#picture, main")));
  return steps.flatMap((step, i) => {
    show(i);
    return step.edge === null || (seen("lit") && seen("receiving")) ? [] : [i];
  });
}"""


def recurrence(length, label="w"):
    w, h = Value(0.9, label), Value(0.5, "h")
    for _ in range(length):
        h = np.tanh(w * h)
    return h


@SCREENS
def test_both_ends_of_every_step_are_in_sight(visit, viewport):
    assert visit(recurrence(25), viewport=viewport).evaluate(STEPS_THAT_LOSE_AN_END) == []


def test_a_graph_that_nearly_fits_is_shown_whole(visit):
    loss = nn.mse(nn.MLP([2, 3, 1], rng=0)([[0, 0], [0, 1], [1, 0], [1, 1]]), [[0], [1], [1], [0]])
    page = visit(loss, viewport={"width": 1280, "height": 720})
    page.evaluate("show(6)")
    assert page.evaluate("picture.scrollWidth - picture.clientWidth") == 0


def test_the_text_takes_the_room_that_the_picture_can_spare(visit):
    page = visit(np.stack([Value(n / 7, f"w{n}") for n in range(24)]).sum())
    for key in ("Home", "End"):
        page.keyboard.press(key)
        assert page.locator("#step").evaluate("x => x.scrollHeight - x.clientHeight") == 0


def test_each_step_is_read_from_its_top(visit):
    y = np.stack([Value(np.eye(8) / n) for n in range(1, 9)]).sum()
    panel = visit(y).locator("#step")
    assert panel.evaluate("x => (x.scrollTop = 200, x.scrollTop)") == 200
    panel.page.keyboard.press("End")
    assert panel.evaluate("x => x.scrollTop") == 0


def test_a_long_label_leaves_its_numbers_in_view(visit):
    page = visit(recurrence(1, "rate " * 40), viewport={"width": 360, "height": 640})
    page.locator("#slider").fill("5")
    assert page.locator("#step").evaluate("x => x.scrollHeight - x.clientHeight") == 0
    assert page.get_attribute(".line abbr", "title") == "rate " * 40
    assert page.evaluate(STEPS_THAT_LOSE_AN_END) == []


def test_a_small_matrix_shows_whole_and_a_large_one_opens(visit):
    x = np.zeros((12, 3))
    x[-1] = 7, 8, 9
    page = visit(nn.Linear(3, 2, init=lambda rng, shape: np.eye(2, 3))(x).sum())
    assert page.inner_text(".matrix").split("\n") == ["1 0 0", "0 1 0"]
    page.get_by_text("[36 numbers from 0 to 9]", exact=True).last.click()
    assert page.locator(".matrix").last.inner_text().split("\n") == [*["0 0 0"] * 11, "7 8 9"]


def test_the_page_of_a_large_array_stays_small_and_says_what_it_left_out(tmp_path):
    tg.explain(Value(np.ones((1000, 1000))).sum()).save(tmp_path / "steps.html")
    source = (tmp_path / "steps.html").read_text(encoding="utf-8")
    assert len(source) < 200_000 and "the first 10,000 numbers" in source


def test_each_large_array_opens_with_its_own_whole_rows(visit):
    page = visit((Value(np.full((4000, 3), 7.0), "a") + Value(np.full((4000, 3), 8.0), "b")).sum())
    for n in (7, 8):
        page.get_by_text(f"all {n}]").last.click()
    rows = [text.split("\n") for text in page.locator(".matrix").all_inner_texts()]
    assert rows == [["7 7 7"] * 3333, ["8 8 8"] * 3333]
