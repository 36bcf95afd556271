"""`watch` measures what a hand-written pass would, names each illness, and spares healthy nets."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tinygrad_edu as tg
from tests.helpers import peak_memory
from tinygrad_edu import Value, nn, optim

RNG = np.random.default_rng(0)
X = RNG.normal(size=(128, 8))
LABELS = (X[:, 0] * X[:, 1] > 0).astype(int)
Y = np.sin(X[:, :1]) + X[:, 1:2] ** 2 / 2
XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [[0], [1], [1], [0]]
TOKENS = RNG.integers(0, 5, (64, 20))


def mlp(activation="tanh", depth=2, std=None, outputs=2):
    init = {"init": lambda rng, shape: rng.normal(0, std, shape)} if std is not None else {}
    return nn.MLP([8, *[32] * depth, outputs], activation, rng=RNG, **init)


def with_bias(model, bias):
    model.layers[0].bias.data = bias
    return model


def watched(model, x=X, y=LABELS, optimizer="Adam", lr=0.01, epochs=10, **options):
    loss = nn.cross_entropy if np.ndim(y) == 1 else nn.mse
    optimizer = getattr(optim, optimizer)(model.parameters(), lr)
    with tg.watch(model) as record:
        tg.fit(model, x, y, loss, optimizer, epochs, rng=0, **options)
    return record


def measured(record):
    return [reading.number for reading in next(iter(record._layers.values()))]


def illnesses(record):
    return [finding.partition(":")[0].split()[-1] for finding in record.findings]


@pytest.fixture(autouse=True)
def same_weights_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


class Recurrent(nn.Module):
    """Bare matrices, used at every step."""

    def __init__(self):
        self.table = nn.Embedding(5, 16, rng=RNG)
        self.w, self.out = Value(RNG.normal(0, 0.1, (16, 16))), nn.Linear(16, 5, rng=RNG)

    def forward(self, tokens):
        h, x = np.zeros((len(tokens), 16)), self.table(tokens)
        for t in range(tokens.shape[1]):
            h = np.tanh(h @ self.w.T + x[:, t])
        return self.out(h)


class Remembering(nn.Module):
    def __init__(self):
        self.cell, self.out = nn.LSTMCell(8, 8, rng=RNG), nn.Linear(8, 2, rng=RNG)
        self.cell.bias_ih.data[:16] = 8  # its gates start wide open

    def forward(self, x):
        return self.out(self.cell(x, self.cell(x))[0])


def convolutional():
    layers = nn.Conv2d(1, 8, 3, rng=RNG), nn.ReLU(), nn.Conv2d(8, 8, 2, rng=RNG), nn.ReLU()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 2, rng=RNG))


def normalized():
    blocks = [(nn.Linear(8, 8, rng=RNG), nn.BatchNorm1d(8), nn.ReLU()) for _ in range(6)]
    return nn.Sequential(*sum(blocks, ()), nn.Dropout(0.1, rng=RNG), nn.Linear(8, 2, rng=RNG))


def converged():
    model = nn.Linear(8, 1, rng=RNG)
    tg.fit(model, X, Y, nn.mse, optim.SGD(model.parameters(), 0.1), 200, None)
    return model


def zero_head():
    model = mlp()
    model.layers[-1].weight.data = 0
    return model


HEALTHY = {
    "tanh": lambda: watched(mlp()),
    "sigmoid": lambda: watched(mlp("sigmoid")),
    "relu": lambda: watched(mlp("relu", 4), lr=0.001),
    "deep relu": lambda: watched(nn.MLP([8, *[16] * 10, 2], "relu", rng=3), epochs=40),
    "deeper relu": lambda: watched(nn.MLP([8, *[16] * 16, 1], "relu", rng=1), y=Y, epochs=40),
    "deep tanh": lambda: watched(mlp(depth=12), optimizer="SGD", lr=0.05, epochs=3),
    "gelu": lambda: watched(mlp(nn.gelu, outputs=1), y=Y, optimizer="SGD"),
    "online": lambda: watched(mlp("relu"), epochs=1, batch_size=1, lr=0.001),
    "one pass": lambda: watched(mlp("relu"), X[:1], LABELS[:1], epochs=1),
    "small start": lambda: watched(mlp(depth=1, std=0.01), optimizer="SGD", lr=0.5),
    "zero head": lambda: watched(zero_head()),
    "sure of itself": lambda: watched(
        nn.MLP([2, 4, 1], "tanh", "sigmoid", rng=RNG), *XOR, lr=0.1, epochs=500
    ),
    "converged": lambda: watched(converged(), y=Y, optimizer="SGD", lr=0.1, batch_size=None),
    "recurrent": lambda: watched(Recurrent(), TOKENS, TOKENS[:, -2], epochs=5),
    "gated": lambda: watched(Remembering(), epochs=2),
    "convolutional": lambda: watched(convolutional(), X.reshape(64, 1, 4, 4), LABELS[::2]),
    "normalized": lambda: watched(normalized(), epochs=3, validation=(X, LABELS)),
}
ILL = {
    "large weights": ("Saturation", lambda: watched(mlp(std=2), epochs=2)),
    "raw features": ("Saturation", lambda: watched(mlp("sigmoid"), 100 * X, epochs=2)),
    "low biases": ("units", lambda: watched(with_bias(mlp("relu"), -10), epochs=2)),
    "deep sigmoid": ("gradients", lambda: watched(mlp("sigmoid", 8), optimizer="SGD", epochs=2)),
    "tiny weights": ("gradients", lambda: watched(mlp(depth=6, std=0.01), epochs=2)),
    "zero weights": ("gradients", lambda: watched(mlp(std=0), optimizer="SGD", epochs=2)),
    "deep and large": ("gradients", lambda: watched(mlp("relu", 8, 1), epochs=2)),
    "fast Adam": ("high", lambda: watched(mlp(), lr=3)),
    "fast descent": ("high", lambda: watched(mlp(), optimizer="SGD", lr=100)),
    "slow Adam": ("low", lambda: watched(mlp(), lr=1e-6, epochs=2)),
    "slow descent": ("low", lambda: watched(mlp("relu"), optimizer="SGD", lr=1e-5, epochs=2)),
    "no rate": ("low", lambda: watched(mlp(), optimizer="SGD", lr=0, epochs=2)),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_net_has_no_findings(name):
    assert HEALTHY[name]().findings == []


@pytest.mark.filterwarnings("ignore:fit. the features")
@pytest.mark.parametrize("name", ILL)
def test_an_illness_is_named_and_no_other(name):
    illness, run = ILL[name]
    record = run()
    assert illnesses(record) == [illness]
    assert ("Exploding" in record.findings[0]) == (name == "deep and large")


def test_a_finding_names_three_layers_and_counts_the_rest():
    finding = watched(mlp(depth=5, std=2), epochs=1).findings[0]
    assert "layers.0, layers.1, layers.2 and 2 more start" in finding


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_only_a_sigmoid_net_is_told_to_drop_its_sigmoids(activation):
    (finding,) = watched(mlp(activation, 6, 0.01), epochs=2).findings
    assert finding.startswith("Vanishing") and ("sigmoid" in finding) == (activation == "sigmoid")


def test_a_net_that_learns_only_the_mean_is_still_told_why():
    deep = watched(mlp("sigmoid", 5, outputs=1), y=Y + 10, optimizer="SGD")
    assert deep.findings[0].startswith("Vanishing")
    dead = watched(with_bias(mlp("relu", outputs=1), -10), y=Y + 10, optimizer="SGD")
    assert dead.findings[0].startswith("Dead") and "Scale the inputs" in dead.findings[0]


@pytest.mark.parametrize(
    ("fault", "stuck"),
    [("no step", "layers.0, layers.1"), ("cut", "layers.0"), ("left out", "layers.0")]
    + [("no backward", "layers.0, layers.1"), ("frozen", None)],
)
def test_weights_that_should_train_but_never_change_are_named(fault, stuck):
    model = mlp(depth=1)
    first, second = model.layers
    first.weight.requires_grad = fault != "frozen"
    if fault == "cut":
        model.forward = lambda x: second(np.tanh(first(x)).data)
    optimizer = optim.SGD((second if fault == "left out" else model).parameters(), 0.1)
    with tg.watch(model) as record:
        for _ in range(10):
            optimizer.zero_grad()
            loss = nn.cross_entropy(model(X), LABELS)
            if fault != "no backward":
                loss.backward()
                if fault != "no step":
                    optimizer.step()
    expected = [f"Stuck weights: those of {stuck}"] if stuck else []
    assert [x.partition(" never")[0] for x in record.findings] == expected


@pytest.mark.parametrize("calls", [1, 4])
@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("cleared", ["never", "first", "after forward", "last"])
def test_a_missing_zero_grad_is_named(cleared, by_hand, calls):
    model = mlp(depth=1, outputs=1)
    optimizer = optim.SGD(model.parameters(), 0.02)

    def clear(when):
        if when == cleared and by_hand:
            for p in model.parameters():
                p.grad = 0
        elif when == cleared:
            optimizer.zero_grad()

    with tg.watch(model) as record:
        for _ in range(60):
            clear("first")
            loss = sum(nn.mse(model(X[i::calls]), Y[i::calls]) for i in range(calls)) / calls
            clear("after forward")
            loss.backward()
            optimizer.step()
            clear("last")
    assert illnesses(record) == (["up"] if cleared == "never" else [])


def test_large_steps_are_no_fault_if_the_net_learns():
    model = nn.Linear(8, 1, init=lambda rng, shape: np.full(shape, 0.001))
    assert watched(model, y=X[:, :1], optimizer="SGD", lr=0.1).findings == []


def test_a_relu_is_alive_if_it_fired_in_an_earlier_batch():
    model = nn.MLP([1, 2, 1], "relu", rng=0)
    model.layers[0].weight.data = [[1], [-1]]
    with tg.watch(model) as record:
        for sign in (1, -1):
            model(np.full((16, 1), sign)).sum().backward()
            model.layers[1].weight.data *= 1.001
    assert str(record).splitlines()[1].split()[5] == "0%"


def test_the_units_of_a_convolution_are_its_channels():
    model = convolutional()
    model[0].bias.data = [-100] * 6 + [100] * 2
    with tg.watch(model) as record:
        model(X.reshape(64, 1, 4, 4))
    assert record.findings[0].startswith("Dead units: ")
    assert str(record).splitlines()[1].split()[5] == "75%"


def test_a_run_that_diverges_still_has_its_record():
    model = mlp("relu", outputs=1)
    with pytest.raises(FloatingPointError), tg.watch(model) as record:
        tg.fit(model, X, Y, optimizer=optim.SGD(model.parameters(), 10))
    assert "high" in illnesses(record)
    plt.close(record.plot().figure)


def test_the_table_has_the_numbers_of_a_pass_worked_by_hand():
    model = nn.MLP([1, 2, 1], bias=False)
    first, second = (layer.weight for layer in model.layers)
    first.data, second.data = [[0.5], [5]], [[3, -4]]
    with tg.watch(model) as record:
        model([[7.0]])  # no backward pass follows, so this one does not count
        model([[1.0]]).sum().backward()
        second.data -= 0.1 * second.grad
    h = np.tanh([0.5, 5])
    assert [row.split() for row in str(record).splitlines()[1:3]] == [
        ["layers.0", "tanh", f"{h.mean():.2g}", f"{h.std():.2g}", "50%", "-", "5.0e+00", "-"],
        ["layers.1", "-", "-2.6", "0", "-", "-", "1.0e+00", f"{0.1 * np.hypot(*h) / 5:.1e}"],
    ]


def test_gradients_may_add_up_over_several_passes_before_a_step():
    model = mlp()
    optimizer = optim.SGD(model.parameters(), 0.01)
    with tg.watch(model) as record:
        for i in range(16):
            nn.cross_entropy(model(X[i::16]), LABELS[i::16]).backward()
            if i % 4 == 3:
                optimizer.step()
                optimizer.zero_grad()
    assert record.findings == [] and measured(record) == [1, 5, 9, 13]


def test_a_loss_on_the_models_slope_has_its_updates_measured():
    model = mlp(outputs=1)
    optimizer = optim.Adam(model.parameters())
    with tg.watch(model) as record:
        for _ in range(3):
            optimizer.zero_grad()
            nn.mse(tg.grad(lambda x: model(x).sum())(X), 1).backward()
            optimizer.step()
    assert record.findings == [] and measured(record) == [1, 2, 3]


@pytest.mark.parametrize("compile", [False, True])
def test_watching_changes_nothing_and_sees_a_compiled_run_too(compile):
    model, twin = (nn.MLP([8, 4, 1], rng=0) for _ in range(2))
    with tg.watch(model) as record:
        history = tg.fit(model, X, Y, epochs=3, rng=0, compile=compile)
    assert history == tg.fit(twin, X, Y, epochs=3, rng=0)
    model(X).sum().backward()
    assert measured(record) == list(range(1, 13))


def test_seeing_no_pass_is_not_a_clean_bill_of_health():
    model = mlp()
    with tg.watch(model) as record, tg.no_grad():
        model(X)
    assert "No pass" in record.findings[0] and "No pass" in str(record)
    with pytest.raises(ValueError, match="nothing to plot"):
        record.plot()
    with pytest.raises(TypeError, match="nn.Module"), tg.watch(np.tanh):
        pass


def test_a_long_run_is_measured_ever_more_rarely_and_holds_no_graph():
    model = nn.Linear(8, 100, rng=0)
    with tg.watch(model) as record:

        def run():
            for _ in range(1500):
                model(X).sum().backward()
                model.weight.data = 1.001 * model.weight.data

        assert peak_memory(run) < 15 * model(X).data.nbytes
    assert 50 < len(measured(record)) <= 100 and max(measured(record)) > 1300


def test_the_plot_has_a_row_for_each_layer_under_its_own_name():
    model = mlp()
    model.layers[0].weight.requires_grad = False
    model.extra = {"$a^$": model.layers.pop()}
    model.forward = lambda x: model.extra["$a^$"](nn.MLP.forward(model, x))
    ax = watched(model, epochs=2).plot()
    ax.figure.canvas.draw()
    assert [x.get_text() for x in ax.get_yticklabels()] == ["layers.0", "layers.1", "extra.$a^$"]
    assert [len(x.patches) for x in ax.figure.axes[:2]] == [3, 3]
    plt.close(ax.figure)


def test_a_layer_that_gives_nan_is_named():
    model = with_bias(mlp(), np.nan)
    with tg.watch(model) as record:
        model(X)
    assert record.findings == ["layers.0 gives NaN or infinity. Check its inputs."]
