from functools import partial

import numpy as np

from tinygrad_edu import Value, nn


def test_a_model_prints_as_a_tree_with_shapes_settings_and_counts():
    model = nn.Sequential(
        nn.Linear(100, 20, dtype=np.float32), np.sin, nn.Sequential(nn.BatchNorm1d(20))
    )
    model[0].bias.requires_grad = False
    assert repr(model.eval()).splitlines() == [
        "Sequential, 2,060 parameters (20 frozen)",
        "  0: Linear, 2,020 parameters (20 frozen)",
        "    weight: (20, 100) float32",
        "    bias: (20,) float32, frozen",
        "  1: sin",
        "  2: Sequential, 40 parameters",
        "    0: BatchNorm1d(eps=1e-05, momentum=0.1), 40 parameters",
        "      weight: (20,) float64",
        "      bias: (20,) float64",
        "      running_mean: (20,) float64, not trained",
        "      running_var: (20,) float64, not trained",
        "      num_batches_tracked: () int64, not trained",
    ]


def test_what_is_shared_or_circular_is_listed_and_counted_once():
    model = nn.Module()
    model.parts = {"first": Value(1.0), "more": [model]}
    model.parts["more"] += [model.parts["first"], model.parts]
    model.run = model.forward
    assert repr(model).splitlines() == [
        "Module, 1 parameter",
        "  parts.first: () float64",
        "  parts.more.0: same as the model",
        "  parts.more.1: same as parts.first",
        "  run: forward",
    ]


def test_a_partial_that_holds_the_model_does_not_print_it_again():
    model = nn.Module()
    model.run = partial(print, model)
    assert repr(model).splitlines() == ["Module", "  run: partial"]
