"""What the default model derives from a community once, because no label bears on it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from trustream_core.profiles import features
from trustream_core.profiles.community import Community
from trustream_core.profiles.features import Features
from trustream_core.profiles.graph import with_self_loops
from trustream_core.profiles.matrices import Factors, normalised, row_normalised, scaled


class Scene(NamedTuple):
    """Every matrix here has a row per user."""

    walk: csr_array
    """D^-1/2 A D^-1/2"""
    mean: csr_array
    """The mean over a user's neighbours."""
    circle: csr_array
    """The mean over a user and their neighbours."""
    contacts: csr_array
    """Who those are, as unit rows in which a hub counts for less."""
    content: dict[str, Factors]
    features: list[Features]
    """The GCN's X, side by side: the spectral embedding, then each kind of content."""

    def inputs(self, users: slice | np.ndarray) -> Features:
        return np.hstack([part[users] for part in self.features])


def scene_of(community: Community) -> Scene:
    users, links, keys = community.user_count, community.links, community.keys
    content: dict[str, Factors] = {
        kind: [by_node[:users], *rest]
        for kind, (by_node, *rest) in features.content(community).items()
    }
    dense = [features.structure(links, keys[:users])]
    dense += [features.compact(factors, keys[:users]) for factors in content.values()]

    looped = with_self_loops(links)
    contacts = scaled(looped, np.ones(users), looped.sum(axis=1) ** -0.25)
    contacts = scaled(contacts, contacts.power(2).sum(axis=1) ** -0.5)
    return Scene(
        normalised(links), row_normalised(links), row_normalised(looped), contacts, content, dense
    )
