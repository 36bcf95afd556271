"""Attention: each query takes an average of the values, weighted by how well it fits their keys."""

import math
from typing import Any

import numpy as np

from ..engine.value import Value
from ..ops.op import Array
from .activations import softmax
from .inputs import as_array, as_input, check_fraction
from .layers import dropout
from .parameters import Rng

_WHO = "scaled_dot_product_attention"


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
    to the scores. With `is_causal`, query i sees keys 0 to i. A query that sees none gets zeros.

    >>> same = np.ones((2, 1))
    >>> scaled_dot_product_attention(same, same, [[2.0], [4.0]], is_causal=True)
    array([[2.],
           [3.]])
    """
    check_fraction(_WHO, "dropout_p", dropout_p)
    query, key, value = _checked(query, key, value)
    scores = (query * float(1 / math.sqrt(query.shape[-1]) if scale is None else scale)) @ key.mT

    penalty: Array = 0
    if is_causal:
        penalty = np.triu(np.full(scores.shape[-2:], -np.inf, scores.dtype), 1)
    if attn_mask is None:
        weights = softmax(scores + penalty if is_causal else scores)
    else:
        penalty = penalty + _penalty(attn_mask, scores)
        blind = np.all(penalty == -np.inf, axis=-1, keepdims=True)  # their softmax would be 0 / 0
        weights = softmax(scores + np.where(blind, 0, penalty)) * ~blind
    return dropout(weights, dropout_p, rng) @ value


def _checked(*inputs: Any) -> list[Array]:
    like = next((x for x in inputs if isinstance(x, Value) and x.requires_grad), None)
    q, k, v = arrays = [as_input(x, _WHO, like) for x in inputs]
    if min(x.ndim for x in arrays) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"{_WHO}: query {q.shape}, key {k.shape} and value {v.shape} do not fit. "
            "Pass (..., queries, E), (..., keys, E) and (..., keys, V)."
        )
    return arrays


def _penalty(mask: Any, scores: Array) -> Array:
    """The mask as numbers to add to the scores."""
    mask, shape = as_array(mask, _WHO), scores.shape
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
    return as_input(np.where(mask, 0.0, -np.inf) if mask.dtype == bool else mask, _WHO, scores)
