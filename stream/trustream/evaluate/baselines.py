"""The profile models that can be compared. Each rival gets to tune itself, as the default does."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.svm import LinearSVC

from trustream_core.profiles import decide, default, gcn_ia
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.data import LabelledGraph, Ranking
from trustream_core.profiles.features import content
from trustream_core.profiles.matrices import TINY, associates, normalised, times

Model = Callable[[LabelledGraph, ProfileConfig], Ranking]


class NotApplicableError(Exception):
    """The model needs something that this log does not have."""


def svm(community: LabelledGraph, config: ProfileConfig, cost: float) -> Ranking:
    """A linear SVM for each label, on the user's own content."""
    kinds = content(community).values()
    if not kinds:
        raise NotApplicableError("no user has a name, text or vector")
    inputs = sparse.hstack([sparse.csr_array(times(kind[:-1], kind[-1])) for kind in kinds], "csr")
    inputs, labelled = inputs[: community.user_count], community.labelled

    def scores() -> Iterator[np.ndarray]:
        for column in community.labels[labelled].T.tocsr():
            has = column.toarray()
            if has.min() == has.max():
                yield np.full((community.user_count, 1), has[0])
            else:
                fitted = LinearSVC(C=cost, random_state=0).fit(inputs[labelled], has)
                yield expit(2 * fitted.decision_function(inputs))[:, None]

    return decide.rank(scores(), community.user_count, config.top_scores)


def propagation(
    community: LabelledGraph, config: ProfileConfig, damping: float, association: float = 0.0
) -> Ranking:
    """F <- damping Â F ((1 - association) I + association P) + Y, which is MLP-IA.

    Without associations it is plain label propagation. A user whom no label reaches gets the prior.
    """
    walk, scores = normalised(community.links), community.labels.toarray()
    mixing = association * associates(community.labels, community.label_sets)
    mixing += sparse.diags_array(1 - mixing.sum(axis=1))
    for _ in range(30):
        scores = damping * (walk @ scores) @ mixing + community.labels
    scores += TINY * community.prior
    scores /= np.maximum(scores.sum(axis=1, keepdims=True), TINY**2)
    return decide.rank([scores], community.user_count, config.top_scores)


def tuned(*candidates: Model) -> Model:
    """The candidate and threshold that do best on a fold of the labelled users, refitted on all."""

    def model(community: LabelledGraph, config: ProfileConfig) -> Ranking:
        held = community.fold(0)
        if not len(held) or (community.exclusive and len(candidates) == 1):
            return candidates[0](community, config)
        shown, truth = community.hiding(held), community.labels[held]

        def trial(candidate: Model) -> tuple[float, float, Model]:
            ranking = candidate(shown, config).of(held)
            threshold = np.inf if community.exclusive else decide.tuned_threshold(ranking, truth)
            return decide.micro_f1(decide.above(ranking, threshold), truth), threshold, candidate

        _, threshold, best = max(map(trial, candidates), key=lambda outcome: outcome[0])
        return decide.above(best(community, config), threshold)

    return model


def paper_model(**parts: bool) -> Model:
    kept = gcn_ia.Parts(**parts)
    return tuned(lambda shown, config: gcn_ia.fit(shown, config, {}, kept).ranking)


def blended(**parts: bool) -> Model:
    return lambda shown, config: default.fit(shown, config, {}, default.Parts(**parts)).ranking


DAMPINGS = (0.9, 0.7, 0.3)
MODELS: dict[str, Model] = {
    "svm": tuned(*(partial(svm, cost=cost) for cost in (1, 0.1, 10))),
    "label-propagation": tuned(*(partial(propagation, damping=each) for each in DAMPINGS)),
    "mlp-ia": tuned(
        *(
            partial(propagation, damping=damping, association=association)
            for damping in DAMPINGS
            for association in (0.02, 0.2)
        )
    ),
    "gcn": paper_model(label_edges=False, associations=False, similarity=False),
    "gcn-ia": paper_model(),
    "default": blended(),
}
ABLATIONS: dict[str, Model] = {
    "gcn-ia-no-associations": paper_model(associations=False),
    "gcn-ia-constant-sim": paper_model(similarity=False),
    "default-no-associations": blended(associations=False),
    "default-no-gcn": blended(gcn=False),
    "default-gcn-only": blended(evidence=False),
}
