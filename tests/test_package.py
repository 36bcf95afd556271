"""The package as a whole: its layers, its weight, and its life outside this checkout."""

import ast
import graphlib
import importlib.util
import re
import subprocess
import sys
import venv

import pytest

import tinygrad_edu as tg
from tests.helpers import ROOT, peer
from tests.test_docs import BLOCK, lines

# Each may import only from those before it.
LAYERS = [
    "extras",
    "files",
    "trees",
    "ops",
    "engine",
    "compiler",
    "transforms",
    "optim",
    "nn",
    "numpy",
    "scipy",
    "training",
    "check",
    "show",
]
SOURCE = ROOT / "tinygrad_edu"
ENGINE = sorted((SOURCE / "engine").glob("*.py"))


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def nodes_of(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def imported_by(path):
    """The package's own names that a file imports, if only for typing, each as a list of parts."""
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in nodes_of(path):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1:] for name in names if name.startswith("tinygrad_edu."))


def test_imports_point_one_way():
    upward = []
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        own = LAYERS.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        upward += [(path, name) for name in imported_by(path) if LAYERS.index(name[0]) > own]
    assert upward == []


def test_the_engines_files_form_no_circle():
    imports = {path.stem: {x[1] for x in imported_by(path) if x[0] == "engine"} for path in ENGINE}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # which raises at a circle
    assert order.index("graph") < order.index("value")


def test_the_other_parts_use_only_what_the_engine_exports():
    public = set(tg.engine.__all__)
    private = {name for cls in tg.Value.__mro__ for name in vars(cls) if re.match(r"_[a-z]", name)}
    private -= {"_record", "_record_view"}  # by which an op hands its call to a Value
    found = []
    for path in set(SOURCE.rglob("*.py")) - set(ENGINE):
        found += [(path, x) for x in imported_by(path) if x[0] == "engine" and {*x[1:]} - public]
        for node in nodes_of(path):
            if isinstance(node, ast.Attribute) and node.attr in private:
                found += [(path, node.attr)] * (ast.unparse(node.value) != "self")
    assert found == []


def test_the_version_is_the_changelogs():
    assert f"## {tg.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def test_importing_it_loads_no_library_but_numpy():
    code = (
        "import sys, numpy; a = set(sys.modules); import tinygrad_edu; print(*set(sys.modules) - a)"
    )
    loaded = {name.split(".")[0] for name in run(sys.executable, "-c", code, cwd=ROOT).split()}
    libraries = {name for name in loaded - sys.stdlib_module_names if "cython" not in name}
    assert libraries - {"numpy"} == {"tinygrad_edu"}


USER_PROGRAM = """
import numpy as np
import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim

class Net(nn.Module):
    def __init__(self) -> None:
        self.body = nn.Sequential(nn.Linear(2, 3, rng=0), nn.Tanh(), nn.Linear(3, 1))
        self.gain = Value(1.0, label="gain")

    def forward(self, x: Value) -> Value:
        return (2 * self.gain + 1) * self.body(x).tanh() ** 2

def penalty(w: Value) -> Value:
    total: Value = np.sum(np.tanh(w @ w.T)) + np.where(w > 0, w, 0).mean()
    total += abs(-w[0]).sum(axis=0) / len(w) - np.ones(2) @ w.reshape(-1)
    return total

model = Net().eval()
history: tg.History = tg.fit(model, [[0, 1]], [[1]], optimizer=optim.Adam(model.parameters()))
w = Value([[1, 2]])
penalty(w).backward()
w.data -= 0.1 * w.grad
with tg.no_grad():
    loss: float = nn.mse(model(w), 0).item() + tg.compile(penalty)(w) + history.loss[-1]
verdict: str = tg.gradcheck(penalty, w).verdict
tg.explain(penalty(w)).save("steps.html")
wrong: str = w.item()  # type: ignore[assignment]
"""


@pytest.mark.slow
def test_a_users_program_type_checks(tmp_path):
    peer("mypy")
    (tmp_path / "program.py").write_text(USER_PROGRAM)
    options = ["--strict", "--no-warn-return-any", f"--cache-dir={tmp_path}"]
    assert "Success" in run(
        sys.executable, "-m", "mypy", *options, tmp_path / "program.py", cwd=ROOT
    )


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readmes_example_runs_when_installed_elsewhere(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "venv", with_pip=True)
    python = tmp_path / "venv" / "bin" / "python"
    run(python, "-m", "pip", "install", requirement, cwd=tmp_path)
    code, shown = BLOCK.search((ROOT / "README.md").read_text(encoding="utf-8")).groups()
    assert lines(run(python, "-I", "-c", code, cwd=tmp_path)) == lines(shown)
    assert list((tmp_path / "venv").rglob("tinygrad_edu/py.typed"))
    assert list((tmp_path / "venv").rglob("tinygrad_edu/show/**/*.js"))
