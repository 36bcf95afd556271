"""Every benchmark, each in a fresh process. It prints the tables of docs/performance.md."""

import subprocess
import sys

RUNS = [
    "mlp",
    "guards",
    "native",
    "scalars",
    "training",
    "transforms",
    "operations",
    "architectures",
    "showing",
    "checkers",
]

for name in RUNS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
