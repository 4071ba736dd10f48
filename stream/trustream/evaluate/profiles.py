"""Comparing profile models as the paper does, on any log."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
from scipy.sparse import csr_array

from trustream.engine.state import GraphView
from trustream.errors import UsageError
from trustream.evaluate import HELD_OUT, Figure, figure
from trustream.evaluate.baselines import ABLATIONS, MODELS, NotApplicableError
from trustream.refresh.digests import Associations
from trustream.refresh.inputs import labelled_graph
from trustream.refresh.text import label_matrix, vocabulary_of
from trustream.settings import Settings
from trustream_core.fscore import precision_recall_f1
from trustream_core.profiles import decide
from trustream_core.profiles.data import Ranking

Truth = Mapping[str, Sequence[str]]


class ProfileQuality(msgspec.Struct, frozen=True):
    precision: Figure
    recall: Figure
    f1: Figure


class ProfileScores(msgspec.Struct, frozen=True):
    micro: ProfileQuality
    macro: ProfileQuality
    labels: dict[str, ProfileQuality]


class ModelReport(msgspec.Struct, frozen=True):
    decided: ProfileScores
    """Scores of the labels that the model decided."""
    top_k: ProfileScores
    """Scores of as many of its best labels as the user really has, as the literature measures."""


class ProfileComparison(msgspec.Struct, frozen=True):
    users: int
    """How many users were scored in each split."""
    splits: int
    models: dict[str, ModelReport]
    skipped: dict[str, str]
    """Why each remaining model could not run."""


def compare(
    view: GraphView,
    settings: Settings,
    associations: Associations = (),
    *,
    models: Sequence[str] = tuple(MODELS),
    truth: Truth | None = None,
    splits: int = 1,
) -> ProfileComparison:
    """Score the models on the log's users in `truth`, or on random fifths of its labelled users.

    A scored user's labels are taken out of the log first. `truth` is one split.
    """
    known = MODELS | ABLATIONS
    if unknown := [name for name in models if name not in known]:
        raise UsageError(f"No profile model is called {unknown[0]!r}. Try {', '.join(known)}.")
    if splits < 1:
        raise UsageError("The number of splits must be at least 1.")
    answers = _answers(view, truth)
    vocabulary = vocabulary_of(pl.concat([view.users["labels"], answers["labels"]]))
    tests = [answers] if truth is not None else list(_random_fifths(answers, splits))

    tallies: dict[str, list[np.ndarray]] = {name: [] for name in models}
    skipped = {}
    for test in tests:
        rows, wanted = test["row"].to_numpy(), label_matrix(test["labels"], vocabulary)
        graph, labels = labelled_graph(_hiding(view, rows), settings.profiles, associations)
        if not labels:
            raise UsageError("No labelled user is left to learn from, once the scored are hidden.")
        columns = vocabulary.search_sorted(pl.Series(labels)).to_numpy()
        config = replace(settings.profiles, top_scores=int(wanted.sum(axis=1).max()))
        for name, runs in tallies.items():
            try:
                runs.append(_tallies(known[name](graph, config).of(rows), columns, wanted))
            except NotApplicableError as reason:
                skipped[name] = str(reason)

    reports = {
        name: ModelReport(*(_scores(rule, vocabulary) for rule in np.stack(runs, axis=1)))
        for name, runs in tallies.items()
        if name not in skipped
    }
    return ProfileComparison(tests[0].height, len(tests), reports, skipped)


def _answers(view: GraphView, truth: Truth | None) -> pl.DataFrame:
    """Return the `row` and true `labels` of each user who can be scored."""
    users = view.users.select("user", "labels").with_row_index("row")
    if truth is not None:
        columns = {"user": list(truth), "labels": [list(labels) for labels in truth.values()]}
        stated = pl.DataFrame(columns, schema=users.drop("row").schema)
        users = users.drop("labels").join(stated, on="user", maintain_order="left")
    answers = users.filter(pl.col("labels").list.len() > 0)
    if answers.is_empty():
        where = "the log" if truth is None else "both the log and the truth file"
        raise UsageError(f"There is nobody to score: no user with a label is in {where}.")
    return answers


def _random_fifths(answers: pl.DataFrame, splits: int) -> Iterator[pl.DataFrame]:
    for seed in range(splits):
        order = np.random.default_rng(seed).permutation(answers.height)
        yield answers[order[: max(round(HELD_OUT * answers.height), 1)]]


def _hiding(view: GraphView, rows: np.ndarray) -> GraphView:
    shown = ~pl.int_range(pl.len()).is_in(rows.tolist())
    return replace(view, users=view.users.with_columns(pl.when(shown).then("labels")))


def _tallies(ranking: Ranking, columns: np.ndarray, wanted: csr_array) -> np.ndarray:
    """Return `decide.tally` of the decided labels and of the top k, in the columns of `wanted`."""
    ranking = ranking._replace(labels=columns[ranking.labels])
    top_k = np.arange(ranking.labels.shape[1]) < wanted.sum(axis=1)[:, None]
    rules = ranking, ranking._replace(decided=top_k)
    return np.array([decide.tally(rule, wanted) for rule in rules])


def _scores(tallies: np.ndarray, vocabulary: pl.Series) -> ProfileScores:
    """Return the scores of a tally for each split."""

    def quality(figures: np.ndarray) -> ProfileQuality:
        return ProfileQuality(*map(figure, figures))

    by_label = precision_recall_f1(tallies)
    return ProfileScores(
        micro=quality(precision_recall_f1(tallies.sum(axis=1))),
        macro=quality(by_label.mean(axis=2)),
        labels={label: quality(by_label[..., at]) for at, label in enumerate(vocabulary)},
    )
