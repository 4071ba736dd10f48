"""The base learners of the default model: a GCN, label propagation and ridge regressions.

No one of them wins on every platform. Each scores every user and label with a probability less
the label's prior, so 0 says nothing.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from trustream_core.profiles import gcn
from trustream_core.profiles.data import LabelledGraph, Scores
from trustream_core.profiles.features import Features, GraphOperators, gram_power
from trustream_core.profiles.matrices import (
    TINY,
    Factors,
    blocks,
    in_parallel,
    squared_lengths,
    times,
    transposed,
)
from trustream_core.profiles.stacking import MetaFeatures
from trustream_core.profiles.training import WarmStart

Targets = Float32[np.ndarray, "labelled labels"]
Regression = Callable[[Targets], Scores]
"""From the labelled users to everyone. What does not depend on the labels is already prepared."""

LANDMARKS = 256
MOST_ROWS = 30_000
"""A few hundred weights a label gain nothing from more examples than this."""
DAMPING = 0.9
HOPS = 10
SHRINKAGE = (0.5, 0.5, 0.01)
"""The prior's weight in each vote of `propagate`, as a share of what reaches an average user."""
BLOCK_CELLS, FEWEST_BLOCK_LABELS = 1 << 21, 4


class BaseLearners:
    """All the base learners, fitted to the labels in `graph`. `name` is that of the GCN."""

    def __init__(
        self,
        operators: GraphOperators,
        graph: LabelledGraph,
        associations: csr_array,
        size: int,
        warm_start: WarmStart,
        name: str,
    ) -> None:
        self.operators, self.graph, self.associations = operators, graph, associations
        self.gcn = gcn.fit(operators, graph, associations, size, warm_start, name)

    def meta_features(self, users: np.ndarray | slice, prior: np.ndarray) -> Iterator[MetaFeatures]:
        """Yield these users' meta-features, a block of labels at a time to bound the memory."""
        graph = self.graph
        if not graph.label_count:
            return
        simple = SimpleLearners(self.operators, graph, self.associations)
        support = simple.support[users]
        width = max(BLOCK_CELLS // graph.user_count, FEWEST_BLOCK_LABELS)
        for labels in blocks(graph.label_count, 1, width):
            yield MetaFeatures(
                [each[users] for each in self.scores(simple, labels)], support, prior[labels]
            )

    def scores(self, simple: "SimpleLearners", labels: slice) -> list[Scores]:
        """Return each base learner's scores of these labels, for every user."""
        return [*simple.scores(labels), self.gcn_scores(labels)]

    def gcn_scores(self, labels: slice) -> Scores:
        return self.gcn.probabilities(labels) - self.graph.prior[labels]


class SimpleLearners:
    """Label propagation and the ridge regressions: the learners that need no gradient descent."""

    def __init__(
        self, operators: GraphOperators, graph: LabelledGraph, associations: csr_array
    ) -> None:
        self._adjacency, self._mean = operators.adjacency, operators.neighbour_mean
        self._labelled, self._prior, self._associations = graph.labelled, graph.prior, associations
        self._known = graph.labels[self._labelled].tocsc()

        # Propagate who is labelled at all, and how many more labels they gave than is usual.
        counts = self._known.sum(axis=1)
        seeds = self._seeds(np.column_stack([np.ones_like(counts), counts / counts.mean() - 1]))
        mass, surplus = np.split(np.array(propagate(self._adjacency, seeds)), 2, axis=2)
        usual = mass.mean(axis=1, keepdims=True) + TINY
        self._voters = voters = mass + np.array(SHRINKAGE, np.float32)[:, None, None] * usual
        self._regressions = list(_regressions(operators, graph))

        degrees = np.log1p(np.diff(self._adjacency.indptr), dtype=np.float32) / 2
        has_content = [content.any(axis=1) for content in operators.features[1:]]
        support = [*np.log1p(mass / usual), *(1 + 2 * surplus / voters), degrees, *has_content]
        self.support = np.column_stack(support)

    def scores(self, labels: slice) -> list[Scores]:
        targets = self._known[:, labels].toarray(order="C") - self._prior[labels]
        jobs = [partial(self._votes, targets), partial(self._associated_votes, labels)]
        jobs += [partial(self._regressed, *each, targets) for each in self._regressions]
        return list(chain(*in_parallel(jobs)))

    def _votes(self, targets: Targets) -> list[Scores]:
        return list(propagate(self._adjacency, self._seeds(targets)) / self._voters)

    def _associated_votes(self, labels: slice) -> list[Scores]:
        implied = (self._known @ self._associations[:, labels]).toarray(order="C")
        near = self._adjacency @ self._seeds(implied - implied.mean(axis=0))
        return [(near + self._adjacency @ near) / (self._voters[0] + self._voters[1])]

    def _regressed(self, regress: Regression, hops: int, targets: Targets) -> list[Scores]:
        """Return the regression, then its means over neighbours, which use the known labels."""
        found = [regress(targets)]
        for hop in range(hops):
            found.append(self._mean @ (found[-1] if hop else self._seeds(targets, found[0])))
        return found

    def _seeds(self, of_labelled: np.ndarray, elsewhere: Scores | float = 0) -> Scores:
        seeds = np.full((self._adjacency.shape[0], of_labelled.shape[1]), elsewhere, np.float32)
        seeds[self._labelled] = of_labelled
        return seeds


def _regressions(
    operators: GraphOperators, graph: LabelledGraph
) -> Iterator[tuple[Regression, int]]:
    """Yield each regression, with the number of hops over which its result is also averaged."""
    labelled, two_hops = graph.labelled, [operators.mean_with_self] * 2
    for factors in operators.content.values():
        yield wide_ridge([*two_hops, *factors], labelled, penalty=0.1), 0
        yield wide_ridge(factors, labelled, penalty=1.0), 2
    yield wide_ridge([operators.neighbour_rows], labelled, penalty=2.0), 0
    yield narrow_ridge(lambda rows: operators.features[0][rows], graph.user_count, labelled), 0
    for vectors in operators.content.get("vector", ()):
        yield gaussian_ridge(vectors, graph.shuffled(labelled), labelled), 0


def propagate(adjacency: csr_array, seeds: Scores) -> list[Scores]:
    """Return what reaches each user from the seeds in one hop, two, and personalised PageRank."""
    one = adjacency @ seeds
    far = two = adjacency @ one
    total = one + DAMPING * two
    for hop in range(2, HOPS):
        far = adjacency @ far
        total += DAMPING**hop * far
    return [one, two, total]


def wide_ridge(features: Factors, labelled: np.ndarray, penalty: float) -> Regression:
    """Prepare F L' (L L' + penalty I)^-1 Y, by conjugate gradients. L is F's labelled rows."""
    known = [features[0][labelled], *features[1:]]
    kernel = [*known, *transposed(known)]

    def regress(targets: Targets) -> Scores:
        def multiply(flat: np.ndarray) -> np.ndarray:
            return times(kernel, flat.reshape(targets.shape)).ravel() + penalty * flat

        system = LinearOperator((targets.size, targets.size), multiply, dtype=np.float32)
        dual, _ = cg(system, targets.ravel(), rtol=0.02, maxiter=10)
        return times([*features, *transposed(known)], dual.reshape(targets.shape))

    return regress


def narrow_ridge(
    features_of: Callable[[slice | np.ndarray], Features], users: int, labelled: np.ndarray
) -> Regression:
    """Prepare an exact ridge on a few dense columns, with the best cross-validated penalty."""
    known = features_of(labelled[:MOST_ROWS])
    mean = known.mean(axis=0)
    known -= mean
    values, axes = np.linalg.eigh((known.T @ known).astype(np.float64))
    values = values.clip(0)
    penalties = (values.mean() + 1e-3) * np.logspace(-2, 2, 33)[:, None]
    kept = values / (values + penalties)

    def regress(targets: Targets) -> Scores:
        targets = targets[:MOST_ROWS]
        along = axes.T @ (known.T @ targets)
        # Generalised cross-validation: the residual, over the squared degrees of freedom left.
        explained = ((2 - kept) / (values + penalties)) @ (along**2).sum(axis=1)
        left = np.maximum(len(known) - 1 - kept.sum(axis=1), 1e-3)
        penalty = penalties[np.argmin(((targets**2).sum() - explained) / left**2)]
        weights = (axes @ (along / (values + penalty)[:, None])).astype(np.float32)
        scores = [features_of(rows) @ weights for rows in blocks(users, len(mean))]
        return np.vstack(scores) - mean @ weights

    return regress


def gaussian_ridge(vectors: Features, examples: np.ndarray, labelled: np.ndarray) -> Regression:
    """Prepare a ridge with the kernel exp(-|x - y|^2 / 2), by Nyström on the first `examples`."""
    landmarks = vectors[examples[:LANDMARKS]]

    def kernel(rows: Features) -> Features:
        exponent = rows @ landmarks.T
        exponent -= squared_lengths(rows) / 2
        exponent -= squared_lengths(landmarks).T / 2
        return np.exp(exponent, out=exponent)

    whiten = gram_power(kernel(landmarks), -1 / 2)
    return narrow_ridge(lambda rows: kernel(vectors[rows]) @ whiten, len(vectors), labelled)
