import pytest

from tests.helpers import example


def test_it_learns_xor_and_prints_the_delta_table(capsys):
    assert example("quickstart.py")["learn_xor"]() == pytest.approx([0, 1, 1, 0], abs=0.01)
    assert "delta (autograd)" in capsys.readouterr().out


def test_it_reads_held_out_digits():
    assert example("quickstart.py")["learn_digits"]() >= 0.97
