"""Settings for every test, the docstrings' examples included."""

import doctest
import importlib.util
import inspect
import os
import re

os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side, a process to a core

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=1000
)
settings.load_profile("seeded")  # for the other: pytest --hypothesis-profile=thorough

if not importlib.util.find_spec("llvmlite"):
    collect_ignore_glob = ["tinygrad_edu/*/native*"]  # which the search for examples would import


def defines(finder, module, x, by_name=doctest.DocTestFinder._from_module):
    """A public name's __module__ is its public home, so look in the source for its examples."""
    name = getattr(x, "__name__", None)
    if not module or not str(getattr(x, "__module__", "")).startswith("tinygrad_edu"):
        return by_name(finder, module, x)
    return bool(re.search(rf"(class|def) {re.escape(str(name))}\b", inspect.getsource(module)))


doctest.DocTestFinder._from_module = defines


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("CI"):
        pytest.skip("slow: set CI=true to run it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Graphviz and LLVM have no wheel for some machines. There, a test that needs one skips."""
    try:
        return (yield)
    except Exception as error:
        cause = error.exc_info[1] if isinstance(error, doctest.UnexpectedException) else error
        missing = cause.name if isinstance(cause, ImportError) else None
        if missing in ("pygraphviz", "llvmlite") and not os.getenv("CI"):
            pytest.skip(f"{missing} is not installed: pip install '.[show,native]'")
        raise
