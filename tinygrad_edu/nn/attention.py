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
BLOCK = 256  # queries at a time, so that their scores stay in the cache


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
    query, key, value = _checked(query, key, value)
    query = query * float(1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    batch = np.broadcast_shapes(query.shape[:-2], key.shape[:-2])
    queries, keys = query.shape[-2], key.shape[-2]
    allowed, bias = _read_mask(attn_mask, (*batch, queries, keys), query)
    if is_causal:
        causal = np.tri(queries, keys, dtype=bool)
        allowed = causal if allowed is None else causal & allowed
    if allowed is not None:
        # A weight of 0 times NaN is NaN. So compute with zeros, and put NaN back where it is seen.
        spoilt = _sees_nan(allowed, query, key, value)
        query, key, value = map(zero_if_nan, (query, key, value))

    blocks, rng = [], np.random.default_rng(rng) if dropout_p else None
    for start in range(0, max(queries, 1), BLOCK):
        rows = slice(start, start + BLOCK)
        seen = slice(rows.stop if is_causal else None)  # later keys are hidden from all these rows
        scores = query[..., rows, :] @ key[..., seen, :].mT
        if bias is not None:
            scores = scores + bias[..., rows, seen]
        if allowed is None:
            weights = softmax(scores)
        else:
            weights = masked_softmax(scores, allowed[..., rows, seen], axis=-1)
        blocks.append(dropout(weights, dropout_p, rng) @ value[..., seen, :])
    y = np.concatenate(blocks, axis=-2)
    return y if allowed is None else y * np.where(spoilt, np.nan, 1).astype(y.dtype)


def _sees_nan(allowed: Array, *inputs: Array) -> Array:
    """Whether each query (..., L, 1) meets a NaN or infinity in itself, a key or a value."""
    query, key, value = (~np.isfinite(x).all(axis=-1, keepdims=True) for x in inputs)
    looks = allowed.any(axis=-1, keepdims=True)
    return query & looks | (allowed & (key | value).mT).any(axis=-1, keepdims=True)


def allowed_by(bias: Array) -> Array:
    if bias.min(initial=1) == 0 and bias.max() == 1 and np.isin(bias, (0, 1)).all():
        raise ValueError(
            f"{_WHO}: attn_mask holds floats that are all 0 or 1. Floats are added to the scores, "
            "so these would hide nothing. Pass attn_mask == 1 (True where a query may look), or "
            "attn_mask - 1 if you do mean to add them."
        )
    return bias != -np.inf


_allowed_by = NonDifferentiable(allowed_by)  # so that a compiled program checks every mask
zero_if_nan = Op("zero_if_nan", lambda x: np.where(np.isfinite(x), x, 0), lambda g, y, x: g)


def _checked(*inputs: Any) -> list[Array]:
    like = next((x for x in inputs if isinstance(x, Value) and x.requires_grad), None)
    q, k, v = arrays = [as_input(x, _WHO, like) for x in inputs]
    if min(x.ndim for x in arrays) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"{_WHO}: query {q.shape}, key {k.shape} and value {v.shape} do not fit. "
            "Pass (..., queries, E), (..., keys, E) and (..., keys, V)."
        )
    return arrays


def _read_mask(mask: Any, shape: Shape, like: Array) -> tuple[Array, Array]:
    """Where a query may look, and what to add to its scores. Each is (..., L, S), or None."""
    if mask is None:
        return None, None
    mask = as_array(mask, _WHO)
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"{_WHO}: attn_mask holds integers, which could mean a choice or a number to add. "
            "Pass attn_mask == 1 (True where a query may look), or floats."
        )
    sizes = zip(reversed(mask.shape), reversed(shape))
    if mask.ndim > len(shape) or any(ours not in (1, theirs) for ours, theirs in sizes):
        raise ValueError(
            f"{_WHO}: attn_mask has shape {mask.shape}, which does not broadcast to the scores' "
            f"{shape}. Add the axes that it lacks, as in mask[:, None, None, :]."
        )
    shape = (*mask.shape[:-2], *shape[-2:])
    if mask.dtype == bool:
        return np.broadcast_to(mask, shape), None
    is_learned = getattr(mask, "requires_grad", False)
    allowed = mask != -np.inf if is_learned else _allowed_by(mask)
    return np.broadcast_to(allowed, shape), np.broadcast_to(as_input(mask, _WHO, like), shape)
