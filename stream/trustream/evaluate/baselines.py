"""The profile models that can be compared: ours, baselines that tune themselves, and ablations."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.svm import LinearSVC

from trustream_core.profiles import decide, default, gcn_ia, matrices
from trustream_core.profiles.base_learners import BaseLearners, SimpleLearners
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.data import LabelledGraph, Ranking, Scores
from trustream_core.profiles.features import GraphOperators, content, node_features
from trustream_core.profiles.matrices import TINY, normalised, times

Ranker = Callable[[LabelledGraph, ProfileConfig], Ranking]


class NotApplicableError(Exception):
    """The model needs something that this log does not have."""


def svm(graph: LabelledGraph, config: ProfileConfig, cost: float) -> Ranking:
    """Rank by a linear SVM for each label, on the user's own content."""
    kinds = content(graph).values()
    if not kinds:
        raise NotApplicableError("no user has a name, text or vector")
    inputs = sparse.hstack([sparse.csr_array(times(kind[:-1], kind[-1])) for kind in kinds], "csr")
    inputs, labelled = inputs[: graph.user_count], graph.labelled

    def scores() -> Iterator[np.ndarray]:
        for column in graph.labels[labelled].T.tocsr():
            has = column.toarray()
            if has.min() == has.max():
                yield np.full((graph.user_count, 1), has[0])
            else:
                fitted = LinearSVC(C=cost, random_state=0).fit(inputs[labelled], has)
                yield expit(2 * fitted.decision_function(inputs))[:, None]

    return decide.rank(scores(), graph.user_count, config.top_scores)


def propagation(
    graph: LabelledGraph, config: ProfileConfig, damping: float, association: float = 0.0
) -> Ranking:
    """Rank by MLP-IA: F <- damping Â F ((1 - association) I + association P) + Y.

    Without associations it is plain label propagation. A user whom no label reaches gets the prior.
    """
    adjacency, scores = normalised(graph.links), graph.labels.toarray()
    mixing = association * matrices.normalised_associations(graph.labels, graph.label_sets)
    mixing += sparse.diags_array(1 - mixing.sum(axis=1))
    for _ in range(30):
        scores = damping * (adjacency @ scores) @ mixing + graph.labels
    scores += TINY * graph.prior
    scores /= np.maximum(scores.sum(axis=1, keepdims=True), TINY**2)
    return decide.rank([scores], graph.user_count, config.top_scores)


def tuned(*candidates: Ranker) -> Ranker:
    """Return a model that picks a candidate and a threshold on one fold, then refits on all."""

    def model(graph: LabelledGraph, config: ProfileConfig) -> Ranking:
        held = graph.fold(0)
        if not len(held) or (graph.exclusive and len(candidates) == 1):
            return candidates[0](graph, config)
        shown, truth = graph.hiding(held), graph.labels[held]

        def trial(candidate: Ranker) -> tuple[float, float, Ranker]:
            ranking = candidate(shown, config).of(held)
            threshold = np.inf if graph.exclusive else decide.tuned_threshold(ranking, truth)
            return decide.micro_f1(decide.above(ranking, threshold), truth), threshold, candidate

        _, threshold, best = max(map(trial, candidates), key=lambda outcome: outcome[0])
        return decide.above(best(graph, config), threshold)

    return model


def paper_ablation(similarity: bool = True, label_edges: int = 1, associations: int = 1) -> Ranker:
    """Return the paper's GCN on another graph. The numbers multiply those edges' weights."""

    def model(graph: LabelledGraph, config: ProfileConfig) -> Ranking:
        inputs = node_features(graph)
        links = gcn_ia.with_similarity(graph.links, inputs) if similarity else graph.links

        def adjacency(shown: LabelledGraph) -> sparse.csr_array:
            pairs = matrices.association_matrix(shown.labels, shown.label_sets)
            return gcn_ia.joint_adjacency(links, label_edges * shown.labels, associations * pairs)

        return gcn_ia.fit_gcn(graph, inputs, adjacency, config, {}).ranking

    return tuned(model)


def stacked(base_learners: Callable[..., BaseLearners]) -> Ranker:
    """Return the default model over these base learners."""
    return lambda graph, config: default.fit(graph, config, {}, base_learners).ranking


def without_associations(
    operators: GraphOperators, graph: LabelledGraph, associations: sparse.csr_array, *rest: Any
) -> BaseLearners:
    return BaseLearners(operators, graph, 0 * associations, *rest)


class WithoutGcn(BaseLearners):
    def scores(self, simple: SimpleLearners, labels: slice) -> list[Scores]:
        return simple.scores(labels)


class GcnOnly(BaseLearners):
    def scores(self, simple: SimpleLearners, labels: slice) -> list[Scores]:
        return [self.gcn_scores(labels)]


DAMPINGS = (0.9, 0.7, 0.3)
MODELS: dict[str, Ranker] = {
    "svm": tuned(*(partial(svm, cost=cost) for cost in (1, 0.1, 10))),
    "label-propagation": tuned(*(partial(propagation, damping=each) for each in DAMPINGS)),
    "mlp-ia": tuned(
        *(
            partial(propagation, damping=damping, association=association)
            for damping in DAMPINGS
            for association in (0.02, 0.2)
        )
    ),
    "gcn": paper_ablation(similarity=False, label_edges=0, associations=0),
    "gcn-ia": tuned(lambda graph, config: gcn_ia.fit(graph, config, {}).ranking),
    "default": stacked(BaseLearners),
}
ABLATIONS: dict[str, Ranker] = {
    "gcn-ia-no-associations": paper_ablation(associations=0),
    "gcn-ia-constant-sim": paper_ablation(similarity=False),
    "default-no-associations": stacked(without_associations),
    "default-no-gcn": stacked(WithoutGcn),
    "default-gcn-only": stacked(GcnOnly),
}
