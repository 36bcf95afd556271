"""We and our peers, side by side on the same work. Run `python -m benchmarks`, or name one file."""

import os

# One thread for everyone. These must be set before NumPy, PyTorch or JAX loads.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NPROC"):
    os.environ[variable] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
os.environ["JAX_ENABLE_X64"] = "1"
