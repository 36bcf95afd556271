"""Weights on disk, as safetensors: named arrays and nothing else, so loading runs no code."""

import math
import mmap
import os
from typing import Any

import numpy as np

from ..files import FilePath, write_whole
from ..ops.op import Array
from .module import Module

_DTYPES = {
    "BOOL": "?",
    "BF16": "<u2",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
}


def save_weights(model: Module, path: FilePath) -> None:
    """Write `model.state_dict()` to `path`. If that fails, an older file there stays whole."""
    from safetensors.numpy import save  # here, to keep `import tinygrad_edu` light

    _check_arguments("save_weights", model, path)
    # The layouts are PyTorch's, and Hugging Face's loaders ask to be told so.
    write_whole(path, save(model.state_dict(), metadata={"format": "pt"}))


def load_weights(model: Module, path: FilePath) -> None:
    """Load all of the file at `path` into `model`, which keeps its dtypes; or raise, and load none.

    >>> import tempfile
    >>> from tinygrad_edu import nn
    >>> first, second = nn.Linear(3, 2), nn.Linear(3, 2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_weights(first, f"{folder}/model.safetensors")
    ...     load_weights(second, f"{folder}/model.safetensors")
    >>> np.array_equal(first.weight.data, second.weight.data)
    True
    """
    _check_arguments("load_weights", model, path)
    try:
        model.load_state_dict(_read(path))
    except ValueError as error:
        raise ValueError(f"load_weights: {os.fspath(path)}: {error}") from None


def _read(path: FilePath) -> dict[str, Array]:
    """Views of the file. The library's own readers would copy it twice, or refuse bfloat16."""
    from safetensors import SafetensorError, safe_open

    with open(os.path.expanduser(path), "rb") as file:
        try:
            layout: Any = safe_open(file.name, "numpy")
        except (SafetensorError, OSError) as error:
            raise ValueError(
                f"The file is truncated, damaged or not safetensors ({error}). Copy it again, or "
                "if it came from torch.save, use safetensors.torch.save_model(model, path)."
            ) from None
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    arrays, start = {}, 8 + int.from_bytes(data[:8], "little")
    for name in layout.offset_keys():  # the format allows no gap between them
        entry = layout.get_slice(name)
        dtype, shape = entry.get_dtype(), entry.get_shape()
        if dtype not in _DTYPES:
            raise ValueError(f"{name!r} has the dtype {dtype}, which cannot be read. Use F32.")
        numbers = np.frombuffer(data, _DTYPES[dtype], math.prod(shape), start)
        start += numbers.nbytes
        if dtype == "BF16":  # NumPy has no bfloat16, but it is the upper half of a float32
            numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
        arrays[name] = numbers.reshape(shape)
    return arrays


def _check_arguments(who: str, model: Any, path: Any) -> None:
    if not isinstance(model, Module) or not isinstance(path, (str, os.PathLike)):
        raise TypeError(
            f"{who}: got a {type(model).__name__} and a {type(path).__name__}. "
            f"Pass a Module and a path: tg.{who}(model, 'model.safetensors')."
        )
