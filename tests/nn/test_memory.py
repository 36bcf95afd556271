import gc
import platform
import subprocess
import sys
import weakref

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.helpers import ROOT, peak_memory
from tinygrad_edu import nn, optim


class Everything(nn.Module):
    def __init__(self):
        self.embed, self.cell = nn.Embedding(4, 4, rng=0), nn.LSTMCell(2, 2, rng=0)
        self.see = nn.Sequential(nn.Conv2d(1, 2, 2, rng=0), nn.MaxPool2d(3), nn.Flatten())
        self.tidy = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(rng=0), nn.LayerNorm(2), nn.gelu)

    def forward(self, ids):
        x = self.embed(ids)
        self.first = weakref.ref(x.node.y)
        x = self.see(nn.scaled_dot_product_attention(x, x, x, is_causal=True)[:, None])
        return self.cell(self.tidy(x))[0]


IDS = np.array([[0, 1, 2, 3], [3, 3, 1, 0]])


@pytest.mark.parametrize("steps", [200, pytest.param(10_000, marks=pytest.mark.slow)])
def test_memory_stays_flat_in_training_with_no_help_from_the_garbage_collector(steps):
    model = Everything()
    optimizer = optim.Adam(model.parameters())

    def blocks_left_by(steps):
        gc.collect()
        before = sys.getallocatedblocks()
        for _ in range(steps):
            optimizer.zero_grad()
            nn.cross_entropy(model(IDS), [0, 1]).backward()
            optimizer.step()
        return gc.collect() + sys.getallocatedblocks() - before

    gc.disable()
    try:
        blocks_left_by(20)
        # Python's own caches may fill during one stretch. A leak would show in each.
        assert any(blocks_left_by(steps) < steps for _ in range(3))  # under one object a step
    finally:
        gc.enable()


@pytest.mark.parametrize("product", [np.matmul, np.linalg.solve])
def test_a_matrix_beside_a_stack_gets_one_gradient_and_not_one_for_each(product):
    matrix, stack = tg.Value(np.eye(100)), tg.Value(np.ones((100, 100, 1)))
    assert peak_memory(lambda: product(matrix, stack).sum().backward()) < 20 * matrix.data.nbytes


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_a_steps_memory_is_kept_for_the_next():
    program = """
import resource, tinygrad_edu.engine
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    [bytearray(2**20) for _ in range(40)]
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    faults = subprocess.check_output([sys.executable, "-c", program], env={}, cwd=ROOT)
    assert int(faults) < 1000  # of 10,000 pages


def test_under_no_grad_an_output_keeps_nothing_below_it_alive():
    model = Everything()
    y = model(IDS)
    assert y.requires_grad and model.first() is not None
    with tg.no_grad():
        y = model(IDS)
    assert not y.requires_grad and model.first() is None
