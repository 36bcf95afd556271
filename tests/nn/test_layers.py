"""What is particular to one part: its corners, and what it refuses."""

import math
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tests.helpers import peak_memory, peer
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
def test_a_layer_in_training_runs_eagerly_under_compile_with_a_warning(layer):
    x, twin = np.arange(64.0).reshape(32, 2), pickle.loads(pickle.dumps(layer))
    backprop = tg.compile(lambda x: (layer(x) ** 3).sum())
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        losses = [backprop(Value(x)) for _ in range(3)]
    assert losses == [(twin(Value(x)) ** 3).sum().item() for _ in range(3)]
    np.testing.assert_equal(layer.state_dict(), twin.state_dict())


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


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_batch_with_a_nan_shows_it_and_leaves_the_running_statistics_alone(bad):
    norm = nn.BatchNorm1d(2)
    before = norm.state_dict()
    with np.errstate(invalid="ignore"):
        assert np.isnan(norm([[1, 2], [bad, 4]]).data[:, 0]).all()
    np.testing.assert_equal(norm.state_dict(), before)


def test_running_statistics_that_were_loaded_as_nan_start_again():
    norm = nn.BatchNorm1d(1)
    norm.load_state_dict(norm.state_dict() | {"running_mean": [np.nan], "running_var": [np.nan]})
    norm([[1], [5]])
    assert_allclose([norm.running_mean, norm.running_var], [[3], [8]])


def test_a_frozen_batch_norm_in_eval_mode_stays_as_it_is_and_passes_the_gradient_on():
    norm, x = nn.BatchNorm2d(1, eps=0).eval(), Value(np.arange(4.0).reshape(1, 1, 2, 2))
    norm.running_var[...] = 4
    norm.weight.requires_grad = norm.bias.requires_grad = False
    before = norm.state_dict()
    norm(x).sum().backward()
    assert_array_equal(x.grad, 0.5)
    np.testing.assert_equal(norm.state_dict(), before)


@pytest.mark.parametrize("over", ["rows", "a transposed axis"])
def test_float32_normalization_is_right_over_millions_of_rows(over):
    rng = np.random.default_rng(0)
    data, seed = rng.normal([[[100]], [[1]]], 1, (2, 2_000_000, 2)).astype(np.float32)

    def results(dtype):
        x = Value(data.astype(dtype))
        if over == "rows":
            norm = nn.BatchNorm1d(2, momentum=1, dtype=dtype)
            y = norm(x)
        else:
            norm = nn.LayerNorm(len(x), dtype=dtype)
            y = norm(x.T).T
        (y * (seed + data - 100)).sum().backward()
        return y.data, x.grad, norm.weight.grad, norm.bias.grad, *norm.state_dict().values()

    for single, double in zip(results(np.float32), results(np.float64)):
        assert np.abs(single - double).max() <= 1e-4 * np.abs(double).max()


def test_layer_norm_keeps_its_digits_far_from_zero_and_is_finite_on_a_constant():
    norm = nn.LayerNorm(3)
    assert_allclose(norm(np.add([1, 2, 6], 1e9)).data, norm([1, 2, 6]).data)
    assert np.isfinite(tg.jacobian(norm)(np.ones(3)).data).all()


@pytest.mark.parametrize("window", [(2,), (3, 1, 1), (2, 1), (6,), (7, 2, 3)])
def test_max_pool_credits_the_first_maximum_as_pytorch_does(window):
    torch = peer("torch")
    ties = np.random.default_rng(0).integers(-2, 0, size=(2, 2, 12, 12)).astype(float)
    ours, theirs = Value(ties), torch.tensor(ties, requires_grad=True)
    nn.MaxPool2d(*window)(ours).sum().backward()
    torch.nn.MaxPool2d(*window)(theirs).sum().backward()
    assert_array_equal(ours.grad, theirs.grad)


def test_a_pixel_that_pooling_left_out_adds_nothing_though_its_slope_is_infinite():
    x = Value([[[0.0, 4.0, 0.0], [1.0, 0.0, 0.0]]])
    nn.MaxPool2d(2)(np.sqrt(x)).sum().backward()
    assert_array_equal(x.grad, [[[0, 0.25, 0], [0, 0, 0]]])


@pytest.mark.parametrize("size", [2, 6])
def test_max_pool_shows_a_nan_and_never_picks_a_pixel_outside_the_window(size):
    x = np.ones((3, size, size))
    x[1], x[2, 1, 1] = -np.inf, np.nan
    assert_array_equal(nn.MaxPool2d(size, size * 2, 1)(x).ravel()[:2], [1, -np.inf])
    assert_array_equal(nn.MaxPool2d(size)(x).ravel(), [1, -np.inf, np.nan])


@pytest.mark.parametrize(
    "layer", [nn.Conv2d(2, 2, 3), nn.MaxPool2d(2), nn.MaxPool2d(6), nn.AvgPool2d(2)], ids=repr
)
def test_a_batch_of_no_images_gives_no_images(layer):
    x = Value(np.ones((0, 2, 6, 6)))
    y = layer(x)
    y.sum().backward()
    assert y.shape == (0, *layer(np.ones((2, 6, 6))).shape) and x.grad.shape == x.shape


def assert_like_pytorch(ours, theirs, *arrays):
    """The same output, and the same gradients of its sum of squares."""
    values = [Value(x) for x in arrays]
    tensors = [peer("torch").tensor(x, requires_grad=True) for x in arrays]
    y, expected = ours(*values), theirs(*tensors)
    (y**2).sum().backward(), (expected**2).sum().backward()
    assert_allclose(y.data, expected.detach(), atol=1e-10)
    for value, tensor in zip(values, tensors):
        assert_allclose(value.grad, tensor.grad, atol=1e-8)


@pytest.mark.parametrize("stride", [1, 2])
def test_windows_that_are_taken_a_few_rows_at_a_time_are_still_pytorchs(stride):
    rng, functional = np.random.default_rng(0), peer("torch").nn.functional
    x, conv = rng.normal(size=(4, 8, 61, 60)), nn.Conv2d(8, 2, 7, stride, 3, bias=False)
    assert_like_pytorch(
        lambda x, w: nn.functional_call(conv, {"weight": w}, x),
        lambda x, w: functional.conv2d(x, w, None, stride, 3),
        x,
        rng.normal(size=(2, 8, 7, 7)),
    )
    assert_like_pytorch(
        nn.MaxPool2d(7, stride, 3), lambda x: functional.max_pool2d(x, 7, stride, 3), x
    )


def test_a_large_convolution_needs_a_few_images_worth_of_memory_and_not_49():
    x = Value(np.ones((8, 16, 96, 96), np.float32))
    conv = nn.Conv2d(16, 16, 7, padding=3, dtype=np.float32)
    assert peak_memory(lambda: conv(x).sum().backward()) < 10 * x.data.nbytes


def test_leaky_relu_and_silu_have_pytorchs_slope_at_zero_and_at_extremes():
    functional, x = peer("torch").nn.functional, np.array([-1e3, 0, 1e3])
    assert_like_pytorch(lambda x: nn.leaky_relu(x) + 1, lambda x: functional.leaky_relu(x) + 1, x)
    assert_like_pytorch(lambda x: nn.silu(x) + 1, lambda x: functional.silu(x) + 1, x)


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


@pytest.mark.parametrize(("queries", "keys"), [(600, 300), (300, 600)])
def test_attention_over_several_blocks_of_queries_is_pytorchs(queries, keys):
    rng, theirs = np.random.default_rng(0), peer("torch").nn.functional.scaled_dot_product_attention
    *qkv, bias = (rng.normal(size=s) for s in [(queries, 2), (keys, 2), (keys, 3), (queries, keys)])
    assert_like_pytorch(attention, theirs, *qkv, bias)
    assert_like_pytorch(partial(attention, is_causal=True), partial(theirs, is_causal=True), *qkv)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("mask", [[True, True, False], [0, 0, -np.inf], None])
def test_padding_that_attention_masks_out_reaches_no_output_or_gradient(bad, mask):
    clean = Value(np.random.default_rng(0).normal(size=(2, 2)))
    padded = Value(np.vstack([clean.data, [bad, 1]]))
    y = attention(padded, padded, padded, mask, is_causal=mask is None)[:2]
    expected = attention(clean, clean, clean, is_causal=mask is None)
    (y**2).sum().backward(), (expected**2).sum().backward()
    assert_allclose(y.data, expected.data)
    assert_allclose(padded.grad, np.vstack([clean.grad, [0, 0]]))


@pytest.mark.parametrize("which", range(3), ids=["query", "key", "value"])
def test_a_nan_that_a_query_may_see_shows_in_its_output(which):
    qkv = np.ones((3, 2, 1))
    qkv[which, 1] = np.nan
    assert_array_equal(attention(*qkv, is_causal=True), [[1], [np.nan]])


def test_a_float_mask_of_zeros_and_ones_is_refused_unless_it_is_learned_or_harmless():
    plain = attention(ONES, ONES, np.eye(2))
    for harmless in (ONES, 0 * ONES):
        assert_allclose(attention(ONES, ONES, np.eye(2), harmless), plain)
    learned = attention(ONES, ONES, np.eye(2), Value(np.eye(2)))
    assert_allclose(learned.data, nn.softmax(np.eye(2)))
    backprop = tg.compile(lambda x, mask: attention(x, x, x, mask).sum())
    for _ in range(3):
        backprop(Value(ONES), -np.eye(2))
    with pytest.raises(ValueError, match="all 0 or 1"):
        backprop(Value(ONES), np.eye(2))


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
        (lambda: nn.GRUCell(2, 2)(ONES, (ONES, ONES)), r"one array h of shape \(2, 2\)"),
        (lambda: nn.BatchNorm2d(2)(ONES), r"BatchNorm2d.*\(batch, 2, height, width\)"),
        (lambda: nn.AvgPool2d(2, padding=2), "AvgPool2d: padding is 2"),
        (lambda: attention(ONES, ONES, ONES, np.tri(2)), "attn_mask == 1"),
        (lambda: nn.gelu(1.0, approximate=True), "'none' or 'tanh'"),
        (lambda: attention(ONES, ONES, np.ones((3, 2))), "do not fit"),
        (lambda: attention(ONES, ONES, ONES, [[1, 0], [1, 1]]), "holds integers"),
        (lambda: attention(ONES, ONES, ONES, np.ones((3, 2, 2))), "does not broadcast"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
