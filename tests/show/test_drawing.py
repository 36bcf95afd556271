"""tg.draw, read back from its SVG."""

import re
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread

import tinygrad_edu as tg
from tests.helpers import example
from tests.show.reading import LABELS, SVG, boxes, parts, texts
from tinygrad_edu import Value, nn


def modules(drawing):
    """The folded boxes' class names, in the order of the forward pass."""
    nodes = sorted(parts(drawing, "node n").items(), key=lambda item: int(item[0][6:]))
    return re.findall(r" = ([A-Z]\w*)\(", "".join(x for _, node in nodes for x in texts(node)))


def test_each_value_has_a_box_with_its_formula_data_and_gradient():
    a, b = Value(2, "a"), Value(-3, "b")
    drawing = tg.draw(a * a - b)
    assert boxes(drawing) == {
        "a": ["data 2", "grad 4"],
        "b": ["data -3", "grad -1"],
        "v1": [" = a * a", "data 4", "grad 1"],
        "f": [" = v1 - b", "data 7", "grad 1"],
    }
    assert len(parts(drawing, "edge")) == 4


def test_a_tensor_result_is_drawn_without_gradients():
    assert boxes(tg.draw(Value([1, 2], "x") * [3, 4])) == {
        "x": ["shape (2,)", "data [1, 2]"],
        "c1": ["shape (2,)", "data [3, 4]"],
        "f": [" = x * c1", "shape (2,)", "data [3, 8]"],
    }


def test_a_small_matrix_is_drawn_whole():
    rows = [row.replace("\xa0", " ") for row in boxes(tg.draw(Value(np.eye(2), "x").sum()))["x"]]
    assert rows[1:] == ["data [[1, 0],", "      [0, 1]]", "grad [[1, 1],", "      [1, 1]]"]


def test_gradients_are_computed_or_as_they_stand_or_blank():
    x = Value(3.0, "x")
    f = x * 2 + 1

    def shown(grads):
        return [rows[-1] for rows in boxes(tg.draw(f, grads=grads)).values()]

    assert shown("current") == ["grad 0"] * 3
    f.backward()
    f.backward()
    assert shown("current") == ["grad 4", "grad 1", "grad 1"]
    assert shown("computed") == ["grad 2", "grad 1", "grad 1"]
    assert shown("blank") == ["grad ________"] * 3
    assert tg.draw(nn.MLP([1, 2, 1]), 1, 1, grads="blank").svg.count("Δ = ___") == 3


def test_a_gradient_that_was_not_kept_is_not_drawn_as_zero():
    f = (Value(np.ones(5000)) * 2).sum()
    f.backward()
    assert boxes(tg.draw(f, grads="current"))["v2"][-1] == "grad not kept"


def test_a_sequential_is_drawn_like_the_same_mlp():
    mlp = nn.MLP([2, 3, 1], "tanh", rng=0)
    stack = nn.Sequential(mlp.layers[0], nn.Tanh(), mlp.layers[1])
    assert tg.draw(stack, [1, 2], 0).svg == tg.draw(mlp, [1, 2], 0).svg


def test_a_lone_leaf_is_drawn():
    assert boxes(tg.draw(Value(2, "x"))) == {"x": ["data 2", "grad 1"]}


@pytest.mark.parametrize("label", LABELS)
def test_a_label_appears_as_typed(label):
    op = tg.Op(label, lambda x: x, lambda g, y, x: g)
    found = boxes(tg.draw(op(Value(2.0, label))))
    assert label in found and found["f"][0] == f" = {label}({label})"


def test_a_label_that_cannot_be_shown_is_escaped_or_cut():
    found = boxes(tg.draw(Value(1, "a\0\n") + Value(1, "x" * 100_000) + Value(1, "7")))
    assert {"a\\x00\\n", "x" * 15 + "..." + "x" * 15, "7"} <= found.keys()


def test_a_drawing_is_saved_by_its_suffix_and_shows_itself(tmp_path):
    drawing = tg.draw(Value(2.0) * 3)
    drawing.save(tmp_path / "graph.PNG")
    drawing.save(str(tmp_path / "graph.svg"))
    drawing.save(tmp_path / "graph.pdf")
    assert (tmp_path / "graph.pdf").read_bytes().startswith(b"%PDF")
    assert imread(tmp_path / "graph.PNG")[..., :3].min() < 0.3  # there is ink
    assert (tmp_path / "graph.svg").read_text(encoding="utf-8") == drawing._repr_svg_()
    assert " id=" not in drawing.svg
    with pytest.raises(ValueError, match=r"\.svg or \.png or \.pdf"):
        drawing.save(tmp_path / "graph.py")
    with pytest.raises(ValueError, match=r"\.html"):
        tg.explain(Value(2.0)).save(tmp_path / "graph.svg")
    assert len(list(tmp_path.iterdir())) == 3


def test_a_transformer_folds_into_its_blocks_and_a_block_into_its_layers():
    gpt, ids = example("architectures/gpt.py"), np.arange(8).reshape(2, 4)
    loss = nn.cross_entropy(gpt["GPT"](8, 4, 8, 2, 6)(ids), ids)
    assert modules(tg.draw(loss)) == ["Embedding"] * 2 + ["Block"] * 6 + ["LayerNorm"]
    block = gpt["Block"](8, 2, dtype=np.float64, rng=0)
    drawing = tg.draw(block(Value(np.eye(8)[None], "x")).sum())
    assert modules(drawing) == ["LayerNorm", "Linear", "Linear"] * 2
    assert "x" in boxes(drawing) and len(boxes(drawing)) <= 40


def test_fold_counts_levels_from_the_innermost_and_keeps_the_numbers():
    model, x = nn.MLP([2, 3, 1], rng=0), Value([1.0, 2.0], "x")
    out = model(x)
    out.label = "out"
    drawings = [tg.draw(5 * out, fold=fold) for fold in range(3)]
    assert list(map(modules, drawings)) == [[], ["Linear", "Linear"], ["MLP"]]
    assert boxes(drawings[2])["out"] == [
        " = MLP(x)",
        "shape (1,), 13 parameters",
        f"data [{out.item():.3g}]",
        "grad [5]",
    ]


def test_an_open_module_has_a_frame_with_its_name():
    y = nn.MLP([2, 3, 1], rng=0)([1.0, 2.0])
    assert ">MLP</text>" in tg.draw(y, fold=1).svg and ">MLP</text>" not in tg.draw(y, fold=2).svg


def test_parameters_that_calls_share_have_one_box():
    model = nn.MLP([2, 3, 1], rng=0)
    found = boxes(tg.draw(model([0, 1]) + model([1, 0]), fold=2))
    assert found["13 parameters"] == ["shared"] and len(found) == 6


def test_a_module_with_two_results_is_one_box():
    class Both(nn.Module):
        def forward(self, x):
            return np.sin(x), np.cos(x)

    sine, cosine = Both()(Value(1.0, "x"))
    assert boxes(tg.draw(sine * cosine, fold=1)).keys() == {"x", "v1, v2", "f"}


def test_a_deep_stack_is_not_folded_into_a_single_box():
    assert modules(tg.draw(nn.MLP([2] * 31, rng=0)([1, 2]).sum())) == ["Linear"] * 30


def chain(length):
    x = y = Value(1.0, "x")
    for _ in range(length):
        y = y * x
    return y


def test_many_long_arrows_start_from_copies_of_their_box():
    drawing = tg.draw(chain(100))
    assert len(parts(drawing, "edge")) == 200
    assert drawing.svg.count(">x</text>") > 80
    assert tg.draw(chain(20)).svg.count(">x</text>") == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tg.draw(chain(500)), ValueError, "more than 500 boxes.*nn.Module"),
        (lambda: tg.draw(chain(20_000)), ValueError, "more than 20,000 Values"),
        (lambda: tg.draw(chain(1), fold=-1), ValueError, "fold is -1"),
        (lambda: tg.draw(chain(1), grads="none"), ValueError, "grads is 'none'"),
        (lambda: tg.draw(nn.MLP([2, 1]), grads="current"), TypeError, "is for a graph"),
        (lambda: tg.draw(chain(1), [1.0]), TypeError, "takes no example"),
        (lambda: tg.draw(np.ones(3)), TypeError, "Pass a Value"),
        (lambda: tg.draw(nn.Linear(2, 1)), TypeError, r"draw\(model\(x\)\)"),
        (lambda: tg.draw(nn.MLP([1] * 32)), ValueError, "more than 30 layers"),
        (lambda: tg.draw(nn.MLP([2, 1]), np.ones((4, 2))), ValueError, "one example"),
        (lambda: tg.draw(nn.MLP([2, 1]), y=[1]), ValueError, "x is missing"),
        (lambda: tg.draw(nn.MLP([2, 1]), [0, 1], [1, 2]), ValueError, r"y has shape \(2,\)"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_advice(call, error, message):
    with pytest.raises(error, match=f"draw: .*{message}"):
        call()


def test_an_mlps_lines_show_the_sign_and_size_of_its_weights():
    model = nn.MLP([2, 1])
    model.layers[0].weight.data, model.layers[0].bias.data = [[2, -0.5]], [1]
    edges = parts(tg.draw(model), "edge")
    large, negative, bias = (edges[f"edge weight0_0_{i}"].find(f"{SVG}path") for i in range(3))
    assert large.get("stroke") == bias.get("stroke") != negative.get("stroke")
    widths = [float(line.get("stroke-width")) for line in (negative, bias, large)]
    assert widths[0] < widths[1] < widths[2]


def test_an_mlps_units_show_the_activations_and_deltas_of_the_closed_form():
    model = nn.MLP([2, 3, 2], "sigmoid", "tanh", rng=0)
    units = parts(tg.draw(model, [1, -2], [0, 1]), "node unit")
    for k, layer in enumerate(tg.delta_rule(model, [1, -2], [0, 1]), start=1):
        for j, (a, delta) in enumerate(zip(layer.activation, layer.delta)):
            assert texts(units[f"node unit{k}_{j}"]) == [f"a = {a:.3g}", f"Δ = {delta:.3g}"]
    assert not any(p.grad.any() for p in model.parameters())


def test_any_activation_and_a_wide_layer_are_drawn():
    model = nn.MLP([784, 2, 1], np.sin, bias=False, dtype=np.float32, rng=0)
    drawing = tg.draw(model, np.ones(784, int), 1)
    assert "first 10 of 784" in drawing.svg and "sin (2)" in drawing.svg
    assert len(parts(drawing, "edge")) == 10 * 2 + 2


WITHOUT_THE_EXTRA = """
import sys
sys.modules["pygraphviz"] = sys.modules["matplotlib"] = None
import tinygrad_edu as tg

y, model = tg.Value(3.0, "<x>") * 2, tg.nn.MLP([2, 1])
model([1, 2]).backward()
print(tg.explain(y)._repr_html_())
for call in (
    lambda: tg.explain(y).save("steps.html"),
    lambda: tg.draw(y),
    lambda: tg.draw(model),
    lambda: tg.History([1.0]).plot(),
    lambda: tg.plot_gradients(model),
    lambda: tg.plot_boundary(model, [[0, 0], [1, 1]], [0, 1]),
):
    try:
        call()
    except ImportError as error:
        print(error)
"""


def test_without_the_extra_the_text_works_and_the_rest_names_the_command(tmp_path):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "df/d(&lt;x&gt;) = 2" in printed
    assert printed.count('pip install ".[show]"') == 6
    assert list(tmp_path.iterdir()) == []
