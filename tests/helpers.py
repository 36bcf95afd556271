"""What many test files need."""

import importlib
import os
import runpy
import tracemalloc
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def absent(reason):
    """Skip the test, except in CI, where everything is installed and nothing may skip."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def peer(name):
    """An optional module. Call this inside a test, so that only the tests that use it load it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        absent(f"{name} is not installed: pip install '.[peers]'")


def example(path):
    """The names that a file in examples/ defines, without running its main block."""
    return runpy.run_path(str(ROOT / "examples" / path))


def peak_memory(work):
    """The most bytes that `work()` had allocated at once."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
