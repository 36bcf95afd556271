from numpy.testing import assert_allclose

from tests.helpers import example


def test_the_rates_are_recovered_from_noisy_counts():
    simulation = example("simulation.py")
    found = simulation["fit"](simulation["observe"]())
    assert_allclose(found, simulation["TRUE_RATES"], rtol=0.05)
