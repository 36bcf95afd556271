"""Weights on disk, as safetensors: named arrays and nothing else, so loading runs no code."""

import json
import math
import os
import zlib
from typing import Any

import numpy as np

from ..files import FilePath, write_whole
from ..ops.op import Array
from .members import Place, is_parameter
from .module import Module
from .state import column_names, load, set_column_names

_VERSION = "tinygrad_edu.version"
_CHECKSUM = "tinygrad_edu.checksum"
_EXTRAS = "tinygrad_edu.extras"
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
    state = model.state_dict()
    arrays = {name: x for name, x in state.items() if isinstance(x, np.ndarray)}
    # Scalars and column names go in the metadata, since PyTorch would refuse extra tensors.
    scalars = {name: [x.dtype.name, x.item()] for name, x in state.items() if name not in arrays}
    extras = json.dumps({"scalars": scalars, **column_names(model)})
    metadata = {_VERSION: "1", _EXTRAS: extras, _CHECKSUM: _checksum(arrays, extras)}
    # Hugging Face's loaders need "pt", which says that the layouts are PyTorch's.
    write_whole(path, save(arrays, metadata={"format": "pt", **metadata}))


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
        _load(model, *_read(path))
    except ValueError as error:
        raise ValueError(f"load_weights: {os.fspath(path)}: {error}") from None


def _load(model: Module, arrays: dict[str, Array], metadata: dict[str, str]) -> None:
    if _VERSION not in metadata and _CHECKSUM not in metadata:  # from PyTorch, or from 0.1.1
        return load(model, arrays, may_lack=_is_optional, copy=False)
    version = metadata.get(_VERSION)
    if version != "1":
        raise ValueError(f"The file has format {version}, and not 1. Upgrade tinygrad_edu.")
    if metadata.get(_CHECKSUM) != _checksum(arrays, metadata.get(_EXTRAS, "")):
        raise ValueError("The file is damaged: its checksum does not match. Copy it again.")
    extras = json.loads(metadata[_EXTRAS])
    scalars = {name: np.dtype(dtype).type(x) for name, (dtype, x) in extras["scalars"].items()}
    load(model, arrays | scalars, may_lack=lambda place: False, copy=False)
    set_column_names(model, extras)


def _is_optional(place: Place) -> bool:
    """Whether PyTorch or 0.1.1 would not have saved this, as with an array in a closure."""
    x = place.x
    is_kept = isinstance(x, np.ndarray) or (is_parameter(x) and not x.node.leaf.thawed)
    return not (place.direct and is_kept)


def _checksum(arrays: dict[str, Array], extras: str) -> str:
    crc = zlib.crc32(extras.encode())
    for name, x in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {x.dtype.name} {list(x.shape)}".encode(), crc)
        crc = zlib.crc32(x.astype(x.dtype.newbyteorder("<"), copy=False).data, crc)
    return f"{crc:08x}"


def _read(path: FilePath) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays and the metadata. The library's own reader for NumPy would refuse bfloat16."""
    from safetensors import SafetensorError, safe_open

    with open(os.path.expanduser(path), "rb") as file:
        try:
            layout: Any = safe_open(file.name, "numpy")
        except (SafetensorError, OSError) as error:
            raise ValueError(
                f"The file is truncated, damaged or not safetensors ({error}). Copy it again, or "
                "if it came from torch.save, use safetensors.torch.save_model(model, path)."
            ) from None
        with layout:  # which has the file mapped into memory until it is closed
            names, metadata = layout.offset_keys(), layout.metadata() or {}
            entries = [(x.get_dtype(), x.get_shape()) for x in map(layout.get_slice, names)]
        header_size = int.from_bytes(file.read(8), "little")
        file.seek(8 + header_size)  # the arrays follow, with no gaps
        arrays = {}
        for name, (dtype, shape) in zip(names, entries):
            if dtype not in _DTYPES:
                raise ValueError(f"{name!r} has the dtype {dtype}, which cannot be read. Use F32.")
            x = np.fromfile(file, _DTYPES[dtype], math.prod(shape))
            if dtype == "BF16":  # NumPy has no bfloat16, but it is the upper half of a float32
                x = (x.astype(np.uint32) << 16).view(np.float32)
            arrays[name] = x.reshape(shape)
    return arrays, metadata


def _check_arguments(who: str, model: Any, path: Any) -> None:
    if not isinstance(model, Module) or not isinstance(path, (str, os.PathLike)):
        raise TypeError(
            f"{who}: got a {type(model).__name__} and a {type(path).__name__}. "
            f"Pass a Module and a path: tg.{who}(model, 'model.safetensors')."
        )
