"""How far substituted activations lie from the original ones. Arrays are (tokens, d)."""

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.manifold import TSNE
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lmlang.analysis.bootstrap import bootstrap_interval, group_sums


def relative_distance(original: np.ndarray, substituted: np.ndarray) -> float:
    lengths = np.linalg.norm(original, axis=1)
    return float((np.linalg.norm(substituted - original, axis=1) / lengths).mean(dtype=float))


def probe_accuracy(
    original: np.ndarray, substituted: np.ndarray, docs: np.ndarray
) -> tuple[float | None, float | None, float | None]:
    """How well a linear probe tells the two apart in documents it was not fitted on; 0.5 is chance.

    With its 95% interval over documents. One document leaves nothing to hold out.
    """
    if len(set(docs)) < 2:
        return None, None, None
    x, groups = np.concatenate([original, substituted]), np.tile(docs, 2)
    labels = np.repeat([0, 1], len(docs))
    probe = make_pipeline(StandardScaler(), RidgeClassifier(alpha=len(x) / 10))
    right = cross_val_predict(probe, x, labels, groups=groups, cv=GroupKFold(2)) == labels
    by_doc = group_sums(np.stack([right, np.ones(len(right))], axis=1), groups)
    return float(right.mean()), *bootstrap_interval(by_doc, lambda sums: sums[0] / sums[1])


def tsne(original: np.ndarray, substituted: np.ndarray, seed: int) -> np.ndarray:
    """(2 * tokens, 2): one embedding of both, the original tokens first."""
    x = np.concatenate([original, substituted])
    return TSNE(
        perplexity=min(30, (len(x) - 1) / 3), max_iter=500, random_state=seed
    ).fit_transform(x)
