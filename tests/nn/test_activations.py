import numpy as np
import pytest
import scipy.special

import tinygrad_edu as tg
from tinygrad_edu import nn

EXTREME = np.array([[-1e4, -50.0, 0.0, 3.0, 1e4], [-np.inf, 800.0, 801.0, 0.0, -800.0]])


@pytest.mark.parametrize(
    "ours, scipys",
    [
        (nn.sigmoid, scipy.special.expit),
        (nn.softplus, lambda x: -scipy.special.log_expit(-x)),
        (nn.softmax, lambda x: scipy.special.softmax(x, -1)),
        (nn.log_softmax, lambda x: scipy.special.log_softmax(x, -1)),
        (nn.logsumexp, scipy.special.logsumexp),
    ],
)
def test_the_stable_functions_are_right_at_any_input(ours, scipys):
    np.testing.assert_allclose(ours(EXTREME), scipys(EXTREME), rtol=1e-12)
    np.testing.assert_allclose(ours(np.uint8([1, 2])), scipys(np.array([1.0, 2.0])), rtol=1e-12)
    assert np.isfinite(tg.jacobian(ours)(EXTREME)).all()


def test_a_state_that_cannot_be_reached_adds_nothing_to_any_derivative_of_logsumexp():
    def total(x):
        states = nn.logsumexp(x + np.array([[-np.inf, -np.inf], [0, 1]]), axis=1)
        return nn.logsumexp(states)

    x, chances = np.zeros(2), scipy.special.softmax([0, 1])
    np.testing.assert_allclose(tg.grad(total)(x), chances)
    np.testing.assert_allclose(tg.hessian(total)(x), np.diag(chances) - np.outer(chances, chances))


def test_the_threshold_is_plus_one_from_zero_on():
    np.testing.assert_equal(nn.threshold([-1e-300, 0, 2, np.nan]), [-1, 1, 1, np.nan])


def test_the_gaussian_has_its_centre_and_width():
    assert nn.Gaussian(1, 2)([1, 3]) == pytest.approx([1, np.exp(-0.5)])
    with pytest.raises(ValueError, match="sigma"):
        nn.Gaussian(0, 0)
