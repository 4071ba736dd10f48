"""How the relations between two users become the weight of their link."""

import numpy as np
from numpy.typing import NDArray

from trustream.engine.view import GraphView
from trustream_core.kinds import Relation
from trustream_core.profiles.config import RelationWeights


def weighted_pairs(
    view: GraphView, weights: RelationWeights
) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """The linked pairs, each with the summed weights of the kinds that stand either way.

    Distrust in either direction cuts the pair's trust link, and leaves its other relations.
    """
    bits = np.arange(256)
    trusting = bits & (Relation.TRUST | Relation.DISTRUST) == Relation.TRUST
    table = (
        weights.trust * trusting
        + weights.follow * (bits & Relation.FOLLOW > 0)
        + weights.support * (bits & Relation.SUPPORT > 0)
        + weights.forward * (bits & Relation.FORWARD > 0)
    )
    weight = table.astype(np.float32)[view.relations[:, 0] | view.relations[:, 1]]
    linked = weight > 0
    return view.pairs[linked], weight[linked]
