"""Link functions, which relate an additive raw score to a prediction."""

from typing import Literal

import numpy as np

from onetrunk.utils.typing import Array

Link = Literal["identity", "log", "logit", "softmax"]


def apply_inverse_link(link: Link, raw_scores: Array, axis: int = -1) -> Array:
    """Return means or probabilities in the shape of `raw_scores`, whose outputs lie on `axis`."""
    if link == "identity":
        return raw_scores
    if link == "softmax":
        powers = np.exp(raw_scores - raw_scores.max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)
    with np.errstate(over="ignore"):
        return np.exp(raw_scores) if link == "log" else 1 / (1 + np.exp(-raw_scores))
