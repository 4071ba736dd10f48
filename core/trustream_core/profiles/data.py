"""The input and the output of a profile model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Int, Int32, UInt8
from scipy.sparse import csr_array

from trustream_core.fscore import precision_recall_f1

Scores = Float32[np.ndarray, "users labels"]
Weights = dict[str, np.ndarray]
"""What a model has learned, by name: the warm start of its next fit."""

KEY_BYTES = 32
FOLDS = 5


class Text(NamedTuple):
    """Unit TF-IDF rows, kept as `words @ grams`, which is many times smaller than the product."""

    words: csr_array
    """[users + labels, words]"""
    grams: csr_array
    """[words, n-grams]"""


class LabelledGraph(NamedTuple):
    """Users, their links, content and labels. The nodes are the users and then the labels."""

    links: csr_array
    """[users, users]: symmetric weights, with an empty diagonal."""
    labels: csr_array
    """[users, labels]: 1 where the user gave the label."""
    label_sets: csr_array
    """[sets, labels]: the operator's own associations."""
    vectors: Float32[np.ndarray, "nodes width"]
    """Dense content of the users and then of the labels. Zero where there is none."""
    text: Text
    keys: UInt8[np.ndarray, "nodes bytes"]
    """A hash of each node's name. Folds and noise come from it, so new nodes change neither."""

    @property
    def user_count(self) -> int:
        return self.labels.shape[0]

    @property
    def label_count(self) -> int:
        return self.labels.shape[1]

    @property
    def labelled(self) -> np.ndarray:
        """Positions of the users who gave at least one label."""
        return np.flatnonzero(np.diff(self.labels.indptr))

    @property
    def prior(self) -> Float32[np.ndarray, " labels"]:
        """Each label's share of the labelled users."""
        return self.labels.sum(axis=0) / np.float32(max(len(self.labelled), 1))

    @property
    def exclusive(self) -> bool:
        """Whether every labelled user has exactly one label."""
        return self.labels.nnz == len(self.labelled)

    def fold(self, index: int, of: int = FOLDS) -> np.ndarray:
        """Return one fold of the labelled users. None changes fold, so no warm start leaks."""
        labelled = self.labelled
        return labelled[self.keys[labelled, -1] % of == index]

    def shuffled(self, users: np.ndarray) -> np.ndarray:
        """Return the users in an order that depends on neither age, fold nor other users."""
        return users[np.lexsort(self.keys[users, -5:-1].T)]

    def hiding(self, users: np.ndarray) -> "LabelledGraph":
        """Return the same graph without the labels of these users."""
        shown = np.ones(self.user_count, np.float32)
        shown[users] = 0
        labels = csr_array(self.labels * shown[:, None])
        labels.eliminate_zeros()
        return self._replace(labels=labels)


class Ranking(NamedTuple):
    """Each user's best labels, best first."""

    labels: Int32[np.ndarray, "users best"]
    scores: Float32[np.ndarray, "users best"]
    decided: Bool[np.ndarray, "users best"]

    def of(self, users: np.ndarray | slice) -> "Ranking":
        return Ranking(self.labels[users], self.scores[users], self.decided[users])


class Fit(NamedTuple):
    """What a profile model returns."""

    ranking: Ranking
    embeddings: Float32[np.ndarray, "users hidden"]
    label_embeddings: Float32[np.ndarray, "labels hidden"]
    tally: Int[np.ndarray, "labels 3"]
    """`decide.tally` of users whose own labels were hidden."""
    validated: int
    """How many users that was measured on."""
    weights: Weights

    @property
    def f1(self) -> float | None:
        """Micro-F1 of the labels decided for those users."""
        return float(precision_recall_f1(self.tally.sum(axis=0))[2]) if self.validated else None
