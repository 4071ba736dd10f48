"""Small seeded platforms whose true interests are known."""

import numpy as np
import polars as pl

from trustream.engine.state import GraphView
from trustream.refresh import refresh
from trustream.refresh.inputs import labelled_graph
from trustream.settings import Settings
from trustream_core.graph.kinds import Relation

COLUMNS = {
    "user": pl.String,
    "name": pl.String,
    "labels": pl.List(pl.String),
    "text": pl.String,
    "vector": pl.List(pl.Float32),
}
TOPICS = ["art", "food", "sport"]
PRESETS = ["default", "paper"]


def view_of(users, pairs=()):
    """`users` are dicts of columns, named by their position unless they say otherwise."""
    rows = [{"user": str(position), **user} for position, user in enumerate(users)]
    pairs = np.sort(np.array(pairs, np.uint32).reshape(-1, 2), axis=1)
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    relations = np.tile(np.array([Relation.FOLLOW, 0], np.uint8), (len(pairs), 1))
    return GraphView(pl.DataFrame(rows, schema=COLUMNS), pairs, relations)


def planted(count=300, labelled=90, degree=4, homophily=0.9):
    """Users, pairs and each user's topic. Users mostly follow others of their own topic."""
    random = np.random.default_rng(0)
    truth = {str(user): [TOPICS[user % 3]] for user in range(count)}
    sources = np.repeat(np.arange(count), degree)
    alike = random.integers(count // 3, size=len(sources)) * 3 + sources % 3
    anyone = random.integers(count, size=len(sources))
    targets = np.where(random.random(len(sources)) < homophily, alike, anyone)
    users = [{"labels": truth[str(user)]} if user < labelled else {} for user in range(count)]
    return users, np.column_stack([sources, targets]), truth


def refreshed(users, pairs=(), preset="default", previous=None, associations=(), **profiles):
    settings = Settings(preset=preset, profiles=profiles)
    return refresh(view_of(users, pairs), settings, associations, previous)


def accuracy(result, truth):
    """The share of the unlabelled users in `truth` whose decided labels are exactly right."""
    guessed = [p for p in result.records() if not p.given and p.user in truth]
    return np.mean([sorted(p.labels) == truth[p.user] for p in guessed])


def embeddings(result):
    return np.array(result.profiles["embedding"].to_list())


def graph_of(users, pairs=(), **profiles):
    return labelled_graph(view_of(users, pairs), Settings(profiles=profiles).profiles, ())[0]
