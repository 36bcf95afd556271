import numpy as np
import pytest

from tests.helpers import peer
from tests.programs import assert_close
from tinygrad_edu import Value, nn

bce = nn.binary_cross_entropy_with_logits


@pytest.mark.parametrize("scale", [1, 1e4])
@pytest.mark.parametrize("name", ["mse", "half_squared_error", "cross_entropy", bce.__name__])
def test_each_loss_equals_pytorchs_at_any_logit(name, scale):
    torch, rng = peer("torch"), np.random.default_rng(0)
    f = torch.nn.functional
    theirs = {
        "mse": f.mse_loss,
        "half_squared_error": lambda a, t: f.mse_loss(a, t, reduction="sum") / 2,
        "cross_entropy": lambda a, t: f.cross_entropy(a.movedim(-1, 1), t),
        bce.__name__: f.binary_cross_entropy_with_logits,
    }[name]
    a = scale * rng.normal(size=(2, 3, 4))
    t = rng.integers(0, 4, (2, 3)) if name == "cross_entropy" else rng.random(a.shape)
    value, tensor = Value(a), torch.tensor(a, requires_grad=True)
    losses = getattr(nn, name)(value, t), theirs(tensor, torch.tensor(t))
    for loss in losses:
        loss.backward()
    assert_close([losses[0].item(), value.grad], [losses[1].item(), tensor.grad.numpy()])


@pytest.mark.parametrize("labels", [[1, 0], [1.0, 0.0], [True, False], np.uint8([1, 0])])
def test_labels_may_be_any_whole_numbers(labels):
    assert nn.cross_entropy(Value([[0, 1000], [-np.inf, 0]]) * [1, -1], labels).item() == np.inf
    assert nn.cross_entropy(Value([[0, 1000], [0, 1000]]), labels).item() == 500


def test_float64_targets_do_not_widen_a_float32_model():
    assert nn.mse(Value(np.float32([1, 2])), [0.1, 0.2]).dtype == np.float32


@pytest.mark.parametrize(
    "loss, shape, targets, message",
    [
        (nn.mse, (3, 1), [1, 2, 3], r"\(3, 1\).*\(3,\).*targets\[:, None\]"),
        (nn.half_squared_error, (2,), [[1], [2]], r"targets\[..., 0\]"),
        (bce, (2, 1), [0, 1], r"targets\[:, None\]"),
        (bce, (2,), [-1, 1], "targets > 0"),
        (bce, (3,), [np.nan, 0, 5], "from 0.0 to 5.0"),
        (nn.mse, (0, 1), np.zeros((0, 1)), "no examples"),
        (nn.cross_entropy, (2, 3), [0, 3], "label 3 is out of range"),
        (nn.cross_entropy, (2, 3), [0, -1], "label -1 is out of range"),
        (nn.cross_entropy, (2, 3), [0, 0.5], "label 0.5"),
        (nn.cross_entropy, (2, 2), np.eye(2), "one-hot"),
        (nn.cross_entropy, (2, 3), ["cat", "dog"], "str"),
    ],
)
def test_targets_that_do_not_fit_name_the_cause(loss, shape, targets, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loss(Value(np.zeros(shape)), targets)


def test_an_argmax_or_swapped_arguments_are_not_taken_for_one_hot_labels():
    logits, labels = np.eye(3), np.arange(3)
    for args in (logits.argmax(1), labels), (labels, logits):
        with pytest.raises(ValueError, match="First pass the scores.*no argmax"):
            nn.cross_entropy(*args)
    with pytest.raises(ValueError, match="one-hot"):
        nn.cross_entropy(logits[0], logits[1])
