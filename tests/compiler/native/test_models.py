"""`compile(native=True)` on whole models: all of the step is machine code, and it equals eager."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tests.helpers import ROOT
from tinygrad_edu import Value, nn

RNG = np.random.default_rng(0)


@pytest.fixture
def replays(machine, monkeypatch):
    """For each call that machine code finishes, whether it needed no NumPy."""
    from tinygrad_edu.compiler.native.program import Program

    calls, call = [], Program.__call__

    def counted(self, *arrays):
        outputs = call(self, *arrays)
        calls.append(self.is_all_native)
        return outputs

    monkeypatch.setattr(Program, "__call__", counted)
    return calls


def assert_same_gradients(loss, params, *args, rtol=1e-10):
    backprop = tg.compile(loss, native=True)
    backprop(*args)
    results = []
    for run in (backprop, lambda *args: (y := loss(*args)).backward() or y.item()):
        for p in params:
            p.grad = None
        results.append([run(*args), *(p.grad for p in params)])
    for ours, eager in zip(*results):
        assert_allclose(ours, eager, rtol=rtol, atol=rtol)


@pytest.mark.parametrize(
    "activation, loss, dtype",
    [
        ("tanh", nn.mse, np.float64),
        ("relu", nn.cross_entropy, np.float32),
        ("sigmoid", nn.half_squared_error, np.float32),
        ("gaussian", nn.binary_cross_entropy_with_logits, np.float64),
        ("threshold", nn.mse, np.float32),
        (nn.gelu, nn.cross_entropy, np.float64),
        (lambda x: nn.gelu(x, "tanh"), nn.mse, np.float32),
        (nn.softplus, nn.binary_cross_entropy_with_logits, np.float32),
        (nn.silu, nn.mse, np.float64),
        (nn.leaky_relu, nn.mse, np.float64),
        (nn.softmax, nn.mse, np.float64),
    ],
)
def test_an_mlp_with_each_activation_and_loss(activation, loss, dtype, replays):
    model, x = nn.MLP([3, 5, 2], activation, dtype=dtype, rng=0), RNG.normal(size=(4, 3))
    y = np.array([0, 1, 1, 0]) if loss is nn.cross_entropy else RNG.random((4, 2))
    rtol = 1e-5 if dtype == np.float32 else 1e-10
    assert_same_gradients(lambda x, y: loss(model(x), y), model.parameters(), x, y, rtol=rtol)
    assert replays == [True]


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_a_recurrent_net_with_an_embedding(kind, replays):
    embedding, cell = nn.Embedding(7, 3, rng=0), kind(3, 4, rng=0)

    def loss(ids, labels):
        state = None
        for column in ids.T:
            state = cell(embedding(column), state)
        return nn.cross_entropy(state[0] if kind is nn.LSTMCell else state, labels)

    params = [*embedding.parameters(), *cell.parameters()]
    assert_same_gradients(loss, params, RNG.integers(7, size=(2, 4)), np.array([3, 0]))
    assert replays == [True]


def test_a_program_of_scalars(replays):
    ws, table = [Value(w) for w in RNG.normal(size=30).tolist()], Value(np.ones(2))

    def loss(x):
        for i in range(0, 30, 3):
            x = np.tanh(ws[i] * x + ws[i + 1]) + np.sin(ws[i + 2]) ** 2
        return np.sum(x * table) + ws[0]

    assert_same_gradients(loss, [*ws, table], 0.3)
    assert replays == [True]


def test_a_convolution_runs_between_native_stretches(replays):
    model = nn.Sequential(nn.Conv2d(1, 2, 3, rng=0), nn.relu, nn.MaxPool2d(2))
    x = RNG.normal(size=(32, 1, 20, 20))
    assert_same_gradients(lambda x: nn.mse(model(x), 1), model.parameters(), x)
    assert replays == [False]


def test_only_a_function_that_would_gain_becomes_machine_code(replays):
    double, slope = (tg.jit(f, native=True) for f in (lambda x: 2 * x.T, lambda y: y * (1 - y * y)))
    for f, size, expected in [(double, 300, []), (slope, 2, []), (slope, 300, [True])]:
        x = RNG.normal(size=(size, size))
        assert_allclose(f(x), f(x))
        assert replays == expected


def test_a_nan_that_the_eager_pass_masks_is_masked(replays):
    slope = tg.jit(tg.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0))), native=True)
    slope(np.ones(10_000)), slope(np.ones(10_000))
    assert replays == [True]
    with np.errstate(invalid="ignore"):
        assert slope(np.tile([-1.0, 4.0], 5000))[:2].tolist() == [0, 0.25]


@pytest.mark.parametrize(
    "call", ["tg.jit(abs, True)", "tg.fit(net, [[0]], [[0]], compile='native')"]
)
def test_without_llvmlite_it_says_what_to_install(call):
    start = "import sys; sys.modules['llvmlite'] = None; import tinygrad_edu as tg"
    code = f"{start}; net = tg.nn.MLP([1, 1]); {call}"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert 'pip install ".[native]"' in done.stderr
