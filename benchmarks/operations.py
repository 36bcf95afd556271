"""Each family of ops, forward and backward, against PyTorch: small, large, and ten times that."""

import numpy as np

from benchmarks.timing import check_agreement, duration, print_table, race, ratio
from tinygrad_edu import Value

WIDTH = 50
ROWS = (2, 1_000, 10_000)


def works(rows, torch):
    """For each work: ours, and PyTorch's if it is spelled otherwise. Both take (rows, WIDTH)."""
    rng = np.random.default_rng(0)
    picks, mask = rng.integers(rows, size=rows), rng.random((rows, WIDTH)) < 0.5
    square = rng.normal(size=(WIDTH, WIDTH)) + 20 * np.eye(WIDTH)
    t_picks, t_mask, t_square = map(torch.from_numpy, (picks, mask, square))
    return {
        "arithmetic": (lambda x: (x * x - x) / (x + 2),),
        "tanh, exp, log": (lambda x: x.tanh().exp().log(),),
        "x**3": (lambda x: x**3,),
        "maximum": (lambda x: np.maximum(x, x[0]), lambda x: torch.maximum(x, x[0])),
        "where": (lambda x: np.where(mask, x, 0.0), lambda x: torch.where(t_mask, x, 0.0)),
        "clip": (lambda x: x.clip(0.95, 1.05),),
        "sort": (np.sort, lambda x: x.sort(stable=True).values),
        "repeated rows": (lambda x: x[picks], lambda x: x[t_picks]),
        "mask": (lambda x: x[mask], lambda x: x[t_mask]),
        "pad": (lambda x: np.pad(x, 2), lambda x: torch.nn.functional.pad(x, (2, 2, 2, 2))),
        "tile": (lambda x: np.tile(x, (2, 2)), lambda x: x.tile(2, 2)),
        "mean": (lambda x: x.mean(0),),
        "max": (lambda x: x.max(1), lambda x: x.amax(1)),
        "std": (lambda x: x.std(1), lambda x: x.std(1, correction=0)),
        "prod": (lambda x: x.prod(1),),
        "cumsum": (lambda x: x.cumsum(1),),
        "cumprod": (lambda x: x.cumprod(0),),
        "matmul": (lambda x: x @ square, lambda x: x @ t_square),
        "einsum": (
            lambda x: np.einsum("ni,nj->ij", x, x),
            lambda x: torch.einsum("ni,nj->ij", x, x),
        ),
        "solve": (
            lambda x: np.linalg.solve(square, x.T),
            lambda x: torch.linalg.solve(t_square, x.T),
        ),
        **{
            f"det of {n} × {n} matrices": (
                lambda x, n=n: np.linalg.det(x[:, : n * n].reshape(-1, n, n)),
                lambda x, n=n: torch.linalg.det(x[:, : n * n].reshape(-1, n, n)),
            )
            for n in (2, 3, 4, 6)
        },
        "eigenvalues": (
            lambda x: np.linalg.eigvalsh(x.T @ x),
            lambda x: torch.linalg.eigvalsh(x.T @ x),
        ),
        "singular values": (np.linalg.svdvals, torch.linalg.svdvals),
        "for row in v, stack": (
            lambda x: np.stack([row * 2 for row in x]),
            lambda x: torch.stack([row * 2 for row in x]),
        ),
    }


def forward_and_backward(leaf, f, seed):
    def work():
        leaf.grad = None
        y = f(leaf)
        y.backward(seed)
        return y

    return work


def compare(x, ours, theirs, torch):
    seed = np.random.default_rng(1).normal(size=ours(Value(x)).shape)
    value, tensor = Value(x), torch.tensor(x, requires_grad=True)
    work = forward_and_backward(value, ours, seed)
    their_work = forward_and_backward(tensor, theirs, torch.from_numpy(seed))
    check_agreement(
        {
            "ours": [work().data, value.grad],
            "PyTorch": [their_work().detach().numpy(), tensor.grad.numpy()],
        }
    )
    return race({"tinygrad_edu": work, "PyTorch": their_work}, seconds=0.15, rounds=5)


def main():
    import torch

    torch.set_num_threads(1)
    cells = {}
    for rows in ROWS:
        x = np.exp(np.random.default_rng(2).normal(scale=0.1, size=(rows, WIDTH)))
        for name, f in works(rows, torch).items():
            ours, theirs = compare(x, f[0], f[-1], torch).values()
            cells.setdefault(name, []).append(f"{duration(ours)}, {ratio(theirs / ours)}")
    header = ["forward and backward, and PyTorch", *(f"{rows:,} × {WIDTH}" for rows in ROWS)]
    print_table(header, [[name, *row] for name, row in cells.items()])


if __name__ == "__main__":
    main()
