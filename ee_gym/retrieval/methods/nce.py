"""Noise-contrastive estimation: take the sampler's own preferences out of the logits.

Positives and negatives alike get the logit `score - log(k q(item))`. Without that, an item that is drawn often is
pushed down for it, and the model learns to avoid whatever is popular. The trainer uses the ranking form of NCE, a
softmax over these logits (Ma and Collins 2018).
"""

import numpy as np
from numpy.typing import ArrayLike


def nce_offsets(q: ArrayLike, k: int = 5) -> np.ndarray:
    """log(k q) for each item. One that is never drawn counts as the rarest that is, so that its logit is finite."""
    q = np.asarray(q, float)
    if not ((q >= 0) & (q <= 1 + 1e-9)).all() or not q.any() or k < 1:
        raise ValueError("q must hold probabilities, not all zero, and k must be 1 or more")
    return np.log(k * np.maximum(q, q[q > 0].min())).astype(np.float32)


def nce_logits(scores: ArrayLike, q: ArrayLike, k: int = 5) -> np.ndarray:
    """The corrected logits of items that have these scores, and these chances of being drawn as one of k negatives."""
    return np.asarray(scores) - nce_offsets(q, k)
