"""How far substituted activations lie from the original ones. Arrays are (tokens, d)."""

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lmlang.artifacts.estimates import Summary
from lmlang.stats import ratio_of_sums


def _mean_over_docs(values: np.ndarray, docs: np.ndarray) -> Summary:
    """The mean over tokens, with its interval from resampling whole documents."""
    return Summary(*ratio_of_sums(values, np.ones(len(values)), docs))


def relative_distance(original: np.ndarray, substituted: np.ndarray, docs: np.ndarray) -> Summary:
    """How far a token moves, as a share of its original norm."""
    moved = np.linalg.norm(substituted - original, axis=1)
    return _mean_over_docs(moved / np.linalg.norm(original, axis=1), docs)


def probe_accuracy(original: np.ndarray, substituted: np.ndarray, docs: np.ndarray) -> Summary:
    """How well a linear probe tells the two apart in documents it was not fitted on; 0.5 is chance.

    It has no value for a single document, which leaves nothing to hold out.
    """
    if len(set(docs)) < 2:
        return Summary(None, None, None)
    x, groups = np.concatenate([original, substituted]), np.tile(docs, 2)
    labels = np.repeat([0, 1], len(docs))
    probe = make_pipeline(StandardScaler(), RidgeClassifier(alpha=len(x) / 10))
    right = cross_val_predict(probe, x, labels, groups=groups, cv=GroupKFold(2)) == labels
    return _mean_over_docs(right, groups)
