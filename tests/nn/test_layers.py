"""What is particular to one part: its corners, and what it refuses."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tests.helpers import peer
from tinygrad_edu import Value, nn

attention = nn.scaled_dot_product_attention
ONES = np.ones((2, 2))


def test_sequential_applies_layers_and_functions_in_order_and_indexes_like_a_list():
    first = nn.Linear(2, 3, rng=0)
    model = nn.Sequential(first, np.sin, lambda x: x + 1).eval()
    assert_array_equal(model(ONES).data, np.sin(first(ONES).data) + 1)
    assert_array_equal(model[:2](ONES).data, np.sin(first(ONES).data))
    assert (len(model), model[0], model[-2]) == (3, first, np.sin)


def test_dropout_drops_its_share_keeps_the_mean_and_passes_the_gradient_where_it_kept():
    x = Value(np.ones(20_000, np.float32))
    y = nn.Dropout(0.25, rng=0)(x)
    y.sum().backward()
    assert y.dtype == np.float32
    assert_allclose(np.unique(y.data), [0, 4 / 3])
    assert np.mean(y.data == 0) == pytest.approx(0.25, abs=0.01)
    assert_array_equal(x.grad, y.data)
    assert not nn.Dropout(1)(x).data.any()


def test_dropout_draws_anew_each_call_and_alike_for_one_seed():
    first, second, x = nn.Dropout(rng=1), nn.Dropout(rng=1), np.ones(100)
    assert_array_equal(drawn := first(x), second(x))
    assert not np.array_equal(drawn, first(x))


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(2)], ids=["Dropout", "BatchNorm1d"])
def test_compile_refuses_a_layer_in_training_by_name(layer):
    with pytest.raises(TypeError, match=f"{type(layer).__name__} in training"):
        tg.compile(lambda x: layer(x).sum())(Value(ONES))
    assert not layer.state_dict().get("num_batches_tracked")


@pytest.mark.parametrize("momentum", [0.1, 0, None])
def test_running_statistics_follow_pytorchs_over_many_batches(momentum):
    torch = peer("torch")
    ours = nn.BatchNorm1d(3, momentum=momentum)
    theirs = torch.nn.BatchNorm1d(3, momentum=momentum).double()
    for x in np.random.default_rng(0).normal(2, 3, size=(6, 4, 3)):
        ours(x), theirs(torch.tensor(x))
    for name, expected in theirs.state_dict().items():
        assert_allclose(ours.state_dict()[name], expected.numpy(), rtol=1e-12, strict=True)


def test_a_compiled_function_sees_statistics_that_were_gathered_after_its_trace():
    norm = nn.BatchNorm1d(2).eval()
    backprop = tg.compile(lambda x: norm(x).sum())
    before = backprop(ONES)
    norm.train()([[5, 5], [7, 9]])
    norm.eval()
    assert before != backprop(ONES) == pytest.approx(norm(ONES).sum().item())


def test_layer_norm_keeps_its_digits_far_from_zero_and_is_finite_on_a_constant():
    norm = nn.LayerNorm(3)
    assert_allclose(norm(np.add([1, 2, 6], 1e9)).data, norm([1, 2, 6]).data)
    assert np.isfinite(tg.jacobian(norm)(np.ones(3)).data).all()


@pytest.mark.parametrize("window", [(2,), (3, 1, 1), (2, 1)])
def test_max_pool_credits_the_first_maximum_as_pytorch_does(window):
    torch = peer("torch")
    ties = np.random.default_rng(0).integers(-2, 0, size=(2, 2, 6, 6)).astype(float)
    ours, theirs = Value(ties), torch.tensor(ties, requires_grad=True)
    nn.MaxPool2d(*window)(ours).sum().backward()
    torch.nn.MaxPool2d(*window)(theirs).sum().backward()
    assert_array_equal(ours.grad, theirs.grad)


def test_a_pixel_that_pooling_left_out_adds_nothing_though_its_slope_is_infinite():
    x = Value([[[0.0, 4.0, 0.0], [1.0, 0.0, 0.0]]])
    nn.MaxPool2d(2)(np.sqrt(x)).sum().backward()
    assert_array_equal(x.grad, [[[0, 0.25, 0], [0, 0, 0]]])


def test_images_of_bytes_give_what_floats_give():
    images = np.random.default_rng(0).integers(256, size=(2, 1, 4, 4), dtype=np.uint8)
    model = nn.Sequential(nn.MaxPool2d(2, 1, 1), nn.Conv2d(1, 2, 3, rng=0))
    for part in (model, model[1]):
        assert_array_equal(part(images).data, part(images * 1.0).data)


@pytest.mark.parametrize(
    ("dtype", "rtol", "end"), [(np.float64, 1e-12, 37), (np.float32, 2e-5, 12)]
)
def test_gelu_is_exact_even_far_into_its_tail(dtype, rtol, end):
    x = np.linspace(-end, end, 2001, dtype=dtype)
    assert_allclose(nn.gelu(x), [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()], rtol)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_is_relu_at_huge_inputs_and_has_slope_a_half_at_either_zero(approximate):
    x = Value(np.float32([-1e30, -0.0, 0.0, 1e30]))
    y = nn.gelu(x, approximate)
    y.sum().backward()
    assert_array_equal(y.data, np.maximum(x.data, 0))
    assert_allclose(x.grad, [0, 0.5, 0.5, 1], atol=1e-6)


def test_attention_obeys_a_mask_and_causality_together():
    x, mask = np.random.default_rng(0).normal(size=(3, 2)), np.array([False, True, True])
    both = attention(x, x, x, mask, is_causal=True)
    assert_allclose(both, attention(x, x, x, mask & np.tri(3, dtype=bool)))
    assert_allclose(both[:2], [[0, 0], x[1]])


def test_attention_drops_weights_and_not_outputs():
    y = attention(np.ones((200, 1)), np.ones((2, 1)), [[1], [10]], dropout_p=0.5, rng=0)
    assert set(y.ravel()) == {0, 1, 10, 11}


def test_embedding_takes_whole_floats_and_booleans_as_ids_and_checks_them_when_compiled():
    table = nn.Embedding(2, 3, rng=0)
    for ids in ([1.0, 0.0], [True, False], np.uint8([1, 0])):
        assert_array_equal(table(ids).data, table.weight.data[::-1])
    backprop = tg.compile(lambda ids: table(ids).sum())
    for _ in range(2):
        backprop(np.array([0]))
    with pytest.raises(ValueError, match="the id -1"):
        backprop(np.array([-1]))


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: nn.Embedding(3, 3, **options),
        lambda **options: nn.Conv2d(3, 3, 2, **options),
        lambda **options: nn.LSTMCell(3, 3, **options),
    ],
)
def test_first_weights_come_from_the_seed_and_must_have_the_right_shape(make):
    first, again, other = (make(rng=seed).parameters()[0].data for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    with pytest.raises(ValueError, match="init returned shape"):
        make(init=lambda rng, shape: 0.1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Sequential(nn.ReLU), r"Write nn.ReLU\(\)"),
        (lambda: nn.Sequential([nn.ReLU()]), r"Sequential\(\*layers\)"),
        (lambda: nn.Dropout(1.5), "p is 1.5"),
        (lambda: nn.Flatten(1, 0)(ONES), "start_dim follows end_dim"),
        (lambda: nn.Embedding(3, 2)([3]), "the id 3"),
        (lambda: nn.Embedding(3, 2)(-1), "the id -1"),
        (lambda: nn.Embedding(3, 2)([0.5]), "the id 0.5"),
        (lambda: nn.Embedding(3, 2)(["a"]), "Embedding: expected real numbers"),
        (lambda: nn.LayerNorm(1)(ONES), r"shapes that end in \(1,\)"),
        (lambda: nn.LayerNorm(2, eps=-1), "eps is -1"),
        (lambda: nn.BatchNorm1d(1)(ONES), r"\(batch, 1\)"),
        (lambda: nn.BatchNorm1d(2)(ONES[:1]), "one example has no variance"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((5, 8, 8))), r"x\[:, None\]"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((1, 2, 8))), "at least 3 by 3"),
        (lambda: nn.Conv2d(1, 2, 3, stride=0), "stride is 0"),
        (lambda: nn.Conv2d(1, 2, 3, padding="same"), "padding is 'same'"),
        (lambda: nn.MaxPool2d(2, padding=2), "half the kernel"),
        (lambda: nn.MaxPool2d(2)(ONES), "batch, channels, height, width"),
        (lambda: nn.LSTMCell(2, 2)(np.ones((5, 3, 2))), "one step in time"),
        (lambda: nn.LSTMCell(2, 2)(ONES[0], ONES), r"the pair \(h, c\)"),
        (lambda: nn.LSTMCell(2, 2)(ONES, (ONES, ONES[0])), r"the pair \(h, c\)"),
        (lambda: nn.gelu(1.0, approximate=True), "'none' or 'tanh'"),
        (lambda: attention(ONES, ONES, np.ones((3, 2))), "do not fit"),
        (lambda: attention(ONES, ONES, ONES, [[1, 0], [1, 1]]), "holds integers"),
        (lambda: attention(ONES, ONES, ONES, np.ones((3, 2, 2))), "does not broadcast"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
