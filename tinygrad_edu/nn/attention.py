"""Attention: each query takes an average of the values, weighted by how well it fits their keys."""

import math
from typing import Any

import numpy as np

from ..engine import Value
from ..ops.op import Array, NonDifferentiable, Op, Shape
from .activations import masked_softmax, softmax
from .inputs import as_array, as_input, check_fraction
from .layers import Rng, dropout

_WHO = "scaled_dot_product_attention"
_PASS_BOOLEANS = "Pass attn_mask == 1 (True where a query may look)"
BLOCK = 256  # queries at a time, so that their scores stay in the cache

zero_if_nan = Op("zero_if_nan", lambda x: np.where(np.isfinite(x), x, 0), lambda g, y, x: g)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    rng: Rng = None,
) -> Array:
    """softmax(query @ key.mT / sqrt(E)) @ value, for shapes (..., L, E), (..., S, E), (..., S, V).

    `attn_mask` broadcasts to (..., L, S). It is True where a query may look, or else floats to add
    to the scores. With `is_causal`, query i sees keys 0 to i. A query that sees none gets zeros,
    and what it may not see has no effect on it, not even a NaN.

    >>> same = np.ones((2, 1))
    >>> scaled_dot_product_attention(same, same, [[2.0], [4.0]], is_causal=True)
    array([[2.],
           [3.]])
    """
    check_fraction(_WHO, "dropout_p", dropout_p)
    trained = [x for x in (query, key, value) if isinstance(x, Value) and x.requires_grad]
    like = trained[0] if trained else None  # plain data takes its dtype
    q, k, v = (as_input(x, _WHO, like) for x in (query, key, value))
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"{_WHO}: query {q.shape}, key {k.shape} and value {v.shape} do not fit. "
            "Pass (..., queries, E), (..., keys, E) and (..., keys, V)."
        )
    q = q * float(1 / math.sqrt(q.shape[-1]) if scale is None else scale)
    batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2])
    size = q.shape[-2], k.shape[-2]
    allowed, bias = (None, None) if attn_mask is None else _read_mask(attn_mask, batch + size, q)
    if is_causal:
        causal = np.tri(*size, dtype=bool)
        allowed = causal if allowed is None else causal & allowed
    if allowed is not None:
        # A hidden value has weight 0, but 0 * NaN is NaN. So each NaN becomes 0 here, and is put
        # back at the end, in the outputs of the queries that may see it.
        sees_nan = _sees_nan(allowed, q, k, v)
        q, k, v = map(zero_if_nan, (q, k, v))

    rng = np.random.default_rng(rng) if dropout_p else None
    blocks = []
    for start in range(0, max(q.shape[-2], 1), BLOCK):
        rows = slice(start, start + BLOCK)
        seen = slice(rows.stop if is_causal else None)  # later keys are hidden from all these rows
        scores = q[..., rows, :] @ k[..., seen, :].mT
        if bias is not None:
            scores = scores + bias[..., rows, seen]
        if allowed is None:
            weights = softmax(scores)
        else:
            weights = masked_softmax(scores, allowed[..., rows, seen], axis=-1)
        blocks.append(dropout(weights, dropout_p, rng) @ v[..., seen, :])
    y = np.concatenate(blocks, axis=-2)
    return y if allowed is None else y * np.where(sees_nan, np.nan, 1).astype(y.dtype)


def _sees_nan(allowed: Array, *inputs: Array) -> Array:
    """Whether each query (..., L, 1) meets a NaN or infinity in itself, a key or a value."""
    bad_query, bad_key, bad_value = (~np.isfinite(x).all(axis=-1, keepdims=True) for x in inputs)
    from_itself = bad_query & allowed.any(axis=-1, keepdims=True)
    return from_itself | (allowed & (bad_key | bad_value).mT).any(axis=-1, keepdims=True)


def _read_mask(mask: Any, scores: Shape, like: Array) -> tuple[Array, Array]:
    """Where a query may look, and what to add to its scores (or None). Each is (..., L, S)."""
    mask = as_array(mask, _WHO)
    if mask.dtype.kind not in "bf":
        raise TypeError(f"{_WHO}: attn_mask holds integers. {_PASS_BOOLEANS}, or floats to add.")
    sizes = zip(reversed(mask.shape), reversed(scores))
    if mask.ndim > len(scores) or any(size not in (1, wanted) for size, wanted in sizes):
        raise ValueError(
            f"{_WHO}: attn_mask has shape {mask.shape}, which does not broadcast to the scores' "
            f"{scores}. Add the axes that it lacks, as in mask[:, None, None, :]."
        )
    shape = (*mask.shape[:-2], *scores[-2:])
    if mask.dtype == bool:
        return np.broadcast_to(mask, shape), None
    allowed = mask != -np.inf if getattr(mask, "requires_grad", False) else allowed_by(mask)
    return np.broadcast_to(allowed, shape), np.broadcast_to(as_input(mask, _WHO, like), shape)


@NonDifferentiable  # an op, so that a compiled program checks every mask
def allowed_by(bias: Array) -> Array:
    if bias.min(initial=1) == 0 and bias.max() == 1 and np.isin(bias, (0, 1)).all():
        raise ValueError(
            f"{_WHO}: attn_mask holds floats that are all 0 or 1. Added to the scores, they would "
            f"hide nothing. {_PASS_BOOLEANS}, or attn_mask - 1 if you do mean to add them."
        )
    return bias != -np.inf
