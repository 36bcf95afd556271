import contextlib
import copy
import pickle
import pickletools

import numpy as np
import pytest

from tests.helpers import peer
from tests.interrupts import interrupted_everywhere
from tests.programs import assert_close
from tinygrad_edu import Value, nn, optim

SHAPES = [(), (3,), (2, 4), (100, 100)]


@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-11), (np.float32, 1e-4)])
@pytest.mark.parametrize(
    "name, options",
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("Adam", {}),
        ("Adam", {"betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
        ("AdamW", {}),
    ],
)
def test_fifty_steps_equal_pytorchs(name, options, dtype, tolerance):
    """With clipping, a schedule, a parameter that is sometimes unused and one frozen for a time."""
    torch, rng = peer("torch"), np.random.default_rng(0)
    starts = [rng.normal(size=shape).astype(dtype) for shape in SHAPES]
    ours, theirs = list(map(Value, starts)), [torch.tensor(x, requires_grad=True) for x in starts]
    mine = getattr(optim, name)(ours, lr=0.05, **options)
    other = getattr(torch.optim, name)(theirs, lr=0.05, **options)
    for step in range(50):
        mine.lr = other.param_groups[0]["lr"] = 0.05 * 0.98**step
        for params, optimizer in ((ours, mine), (theirs, other)):
            params[2].requires_grad = not 10 < step < 20
            optimizer.zero_grad()
            sum(((p - 1) ** 2).mean() for p in params[step % 7 == 3 :]).backward()
        assert ours[0].grad is not None  # looking at a gradient must not count as giving one
        norm = torch.nn.utils.clip_grad_norm_(theirs, 1.5)
        assert optim.clip_grad_norm(ours, 1.5) == pytest.approx(norm.item(), rel=tolerance)
        mine.step()
        other.step()
    assert {p.dtype for p in ours} == {np.dtype(dtype)}
    assert_close([p.data for p in ours], [p.detach().numpy() for p in theirs], tolerance)


def test_momentum_follows_its_equation():
    w = Value(0.0)
    optimizer = optim.SGD([w, w], lr=1, momentum=0.5)
    for _ in range(3):
        w.grad = 8
        optimizer.step()
    assert w.data == -(8 + 12 + 14)


def test_small_parameters_step_together_whatever_the_layout_of_their_gradients():
    w, b, slopes = Value(np.zeros((2, 3))), Value([0.0]), np.arange(6.0).reshape(3, 2)
    ((w.T * slopes).sum() + b).backward()
    optim.SGD([w, b], lr=1).step()
    assert w.data.tolist() == (-slopes.T).tolist() and b.data.tolist() == [-1]


def test_a_step_starts_from_weights_that_were_set_since_the_last():
    a, b = Value([0.0]), Value([0.0])
    optimizer = optim.SGD([a, b], lr=1)
    a.grad = b.grad = 1
    optimizer.step()
    b.data[0] = 10
    optimizer.step()
    assert (a.item(), b.item()) == (-2, 9)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_model_and_its_optimizer_trains_on_alike(clone):
    def train(model, optimizer):
        for _ in range(3):
            optimizer.zero_grad()
            nn.mse(model([1, 2]), [3]).backward()
            optimizer.step()
        return model.state_dict().values()

    model = nn.MLP([2, 3, 1], "sigmoid", Value.relu, rng=2)
    model.layers[1].bias.data = 1
    pair = model, optim.Adam(model.parameters(), 0.1)
    train(*pair)
    twin = clone(pair)
    assert_close(train(*twin), train(*pair), 0)


def test_a_new_optimizer_is_one_method_and_an_error_in_it_changes_nothing():
    class SignDescent(optim.Optimizer):
        def update(self, w, g, state):
            if g.dtype == np.float32:
                raise TypeError("float32")
            return w - self.lr * np.sign(g)

    a, b = Value([1.0, -1.0]), Value(np.float32(1))
    (a**2 * b).sum().backward()
    with pytest.raises(TypeError):
        SignDescent([a, b], 0.25).step()
    SignDescent([a], 0.25).step()
    assert a.data.tolist() == [0.75, -0.75]


def test_an_update_that_returns_nothing_changes_nothing():
    class Forgetful(optim.Optimizer):
        def update(self, w, g, state):
            pass

    w = Value(1.0)
    w.grad = 1
    with pytest.raises(TypeError, match="Forgetful: update must return"):
        Forgetful([w], 0.1).step()
    assert w.data == 1


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: optim.SGD([], 0.1), "no parameters"),
        (lambda: optim.SGD(nn.Linear(1, 1), 0.1), r"model.parameters\(\)"),
        (lambda: optim.SGD([Value(1.0) * 2], 0.1), "not a leaf"),
        (lambda: optim.Adam([np.ones(2)]), "ndarray"),
        (lambda: optim.SGD([Value(1.0)], -0.1), "lr is -0.1"),
        (lambda: optim.SGD([Value(1.0)], np.nan), "lr is nan"),
        (lambda: optim.Adam([Value(1.0)], betas=(0.9, 1)), "betas"),
    ],
)
def test_bad_settings_name_the_cause(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_clipping_refuses_an_infinite_gradient():
    w = Value([1.0, 1.0])
    w.grad = [np.inf, 1]
    with pytest.raises(FloatingPointError, match="inf"):
        optim.clip_grad_norm([w], 1)
    assert w.grad.tolist() == [np.inf, 1]


def test_a_new_optimizer_sees_each_parameter_alone_and_in_its_shape():
    class Normalized(optim.SGD):
        def update(self, w, g, state):
            return w - g / np.linalg.norm(g, axis=-1, keepdims=True)

    a, b = Value([[3.0, 4.0], [0.0, 1.0]]), Value([100.0])
    ((a**2).sum() + b**2).backward()
    Normalized([a, b], 1).step()
    assert_close([a.data, b.data], [np.array([[2.4, 3.2], [0, 0]]), [99]])


def test_thousands_of_parameters_may_each_skip_steps_of_their_own():
    params = [Value(0.0) for _ in range(3000)]
    optimizer, used = optim.Adam(params, lr=1), np.random.default_rng(0).random((14, 3000)) < 0.5
    for row in used:
        optimizer.zero_grad()
        sum(p for p, is_used in zip(params, row) if is_used).backward()
        optimizer.step()
    assert [p.data for p in params] == pytest.approx(-used.sum(axis=0))  # each step moves by lr


def test_a_parameter_that_skips_a_step_leaves_the_others_stepping_together():
    params = [Value(np.zeros(2)) for _ in range(5)]
    optimizer, sizes = optim.SGD(params, lr=1), []
    optimizer.update = lambda w, g, state: sizes.append(w.size) or w - g
    for used in params[1:], params:
        sum(used).sum().backward()
        optimizer.step()
    assert sorted(sizes) == [2, 8, 8]


def test_a_parameter_that_is_frozen_after_backward_is_left_out_of_its_pack():
    a, b = Value([0.0]), Value([0.0])
    optimizer = optim.SGD([a, b], lr=1)
    (a + b).backward()
    b.requires_grad = False
    optimizer.step()
    assert (a.item(), b.item()) == (-1, 0)


def test_small_parameters_of_two_dtypes_each_keep_their_own():
    a, b = Value(np.float32([1, 2])), Value([0.1])
    a.grad = b.grad = 1
    optim.SGD([a, b], lr=0.5).step()
    assert (a.data.tolist(), a.dtype, b.item()) == ([0.5, 1.5], np.float32, 0.1 - 0.5)


def test_a_refused_step_undoes_what_an_update_wrote_into_its_state():
    class Summing(optim.Optimizer):
        def update(self, w, g, state):
            total = state.setdefault("total", np.zeros_like(w))
            total += g
            return w - total

    w = Value([0.0])
    optimizer = Summing([w], lr=1)
    for g in 1, np.nan, 1:
        w.grad = g
        with contextlib.suppress(FloatingPointError):
            optimizer.step()
    assert w.item() == -(1 + 2)


def stepped_once(start=1.0):
    """Adam over two packs, with gradients ready for its second step."""
    params = [Value(np.float32([1, 2])), Value(np.float32(3)), Value(np.full(9000, start))]
    optimizer = optim.Adam(params, 0.1)
    for p in params:
        p.grad = 1
    optimizer.step()
    for p in params:
        p.grad = -3
    return optimizer


def after_steps(optimizer, count):
    """The first weight of each parameter, in which the state shows as well."""
    for _ in range(count):
        optimizer.step()
    return [np.ravel(p.data)[0] for p in optimizer.params]


@pytest.mark.parametrize("index, bad", [(0, np.nan), (2, np.inf), (1, 1e30)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_step_that_would_leave_nan_or_infinity_is_refused_whole(index, bad):
    optimizer = stepped_once()
    optimizer.params[index].grad = bad  # the square of 1e30 would stop that weight for ever
    with pytest.raises(FloatingPointError, match="update" if bad == 1e30 else f"parameter {index}"):
        optimizer.step()
    optimizer.params[index].grad = -3
    assert after_steps(optimizer, 1) == after_steps(stepped_once(), 1)


@pytest.mark.parametrize("start", [-np.inf, 1e200])
def test_a_weight_that_is_huge_by_choice_may_stay_so(start):
    assert after_steps(stepped_once(start), 1)[2] == start


def test_a_step_is_all_or_nothing_wherever_ctrl_c_lands():
    whole = {steps: after_steps(stepped_once(), steps) for steps in (1, 2)}
    ends = [after_steps(x, 1) for x in interrupted_everywhere(stepped_once, optim.Adam.step)]
    assert set(map(tuple, ends)) == set(map(tuple, whole.values()))


def test_a_pickle_names_only_public_classes():
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(stepped_once()))]
    assert "tinygrad_edu.optim" in words and not any("ack" in x for x in words if type(x) is str)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_the_equations_run_on_values_too(name):
    options = {"momentum": 0.9} if name == "SGD" else {}
    optimizer = getattr(optim, name)([Value(0.0)], 0.1, weight_decay=0.1, **options)
    w, g = np.array([1.0, 2.0]), np.array([-3.0, 0.5])
    state = {"t": 3, "m": g / 2, "v": g * g, "velocity": g}
    traced = copy.copy(optimizer)
    traced._lr = Value(0.1)
    new = traced.update(Value(w), Value(g), {key: Value(x) for key, x in state.items()})
    assert_close([new.data], [optimizer.update(w, g, state)])
