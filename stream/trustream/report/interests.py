"""The report's charts of profiles: a map of users, F1 per label and label associations."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.refresh import Refresh
from trustream.refresh.digests import Associations
from trustream.refresh.text import label_matrix
from trustream.report import charts
from trustream.report.charts import BLUE, GREY, TEAL, Chart, Spec, axis, clipped, literal, plural
from trustream_core.fscore import precision_recall_f1
from trustream_core.profiles.matrices import normalised_associations

MAPPED_USERS = 1500
MOST_BARS, MOST_ASSOCIATED = 40, 20
COLOURS = [BLUE, "#e8871e", TEAL, "#d13c4b", "#8659c9", "#6aa832", "#d960b0", "#8a5a3c", "#35b3e0"]
LANDMARKS = 120
SAMMON_STEPS = 40
NEAR = 0.1
"""Caps the weight of a pair that almost coincides."""


def interest_charts(refresh: Refresh, associations: Associations) -> list[Chart]:
    if not refresh.labels:
        return [_map(refresh)]
    return [_map(refresh), _f1_by_label(refresh), _associations(refresh, associations)]


def _map(refresh: Refresh) -> Chart:
    key, title, profiles = "map", "Map of users", refresh.profiles
    if len(profiles) < 3:
        return Chart(key, title, "A map needs at least 3 users.", wide=True)
    chosen = np.random.default_rng(0).choice(len(profiles), min(len(profiles), MAPPED_USERS), False)
    sample = profiles["user", "labels", "given", "embedding"][chosen]
    points = sammon_map(np.vstack(sample["embedding"].to_numpy()))  # type: ignore[call-overload]
    best = sample["labels"].list.first()
    sizes = best.drop_nulls().value_counts().sort("count", "labels", descending=[True, False])
    coloured = sizes["labels"].head(len(COLOURS))
    group = best.replace_strict(coloured, range(len(coloured)), default=-1).to_numpy()
    hovers = np.array([_hover(*row) for row in sample.drop("embedding").iter_rows()])

    def scatter(index: int, name: str, colour: str) -> Spec:
        members = group == index
        return {
            "name": name,
            "x": points[members, 0],
            "y": points[members, 1],
            "mode": "markers",
            "marker": {"color": colour, "size": 6 if len(sample) > 200 else 10, "opacity": 0.65},
            "customdata": hovers[members].tolist(),
            "hovertemplate": "%{customdata}<extra></extra>",
        }

    traces = [scatter(-1, "Other labels" if len(coloured) else "No label", GREY)]
    traces += [scatter(at, literal(label, 24), COLOURS[at]) for at, label in enumerate(coloured)]
    given = int(profiles["given"].sum())
    finding = (
        f"{given:,} of {plural(len(profiles), 'user')} gave labels. The model decided the rest."
        if given
        else "No user gave a label, so the profiles hold embeddings alone."
    )
    whom = (
        f"one of {len(sample):,} users drawn at random" if len(profiles) > len(sample) else "a user"
    )
    guide = (
        f"Each dot is {whom}{', in the colour of their first label' if given else ''}."
        " Users with similar embeddings lie close together; the axes mean nothing."
    )
    layout = {
        "height": 480 if len(sample) > 200 else 280,
        "legend": {"itemsizing": "constant"},
        "xaxis": {"visible": False},
        "yaxis": {"visible": False},
    }
    return Chart(key, title, finding, guide, traces, layout, wide=True)


def _hover(user: str, labels: list[str], given: bool) -> str:
    interests = f"{'Gave' if given else 'Decided'}: {literal(', '.join(labels))}" if labels else ""
    return f"<b>{literal(user)}</b><br>{interests}"


def _f1_by_label(refresh: Refresh) -> Chart:
    key, title = "labels", "F1 per label"
    _, _, held = refresh.label_tally.T
    if not held.any():
        return Chart(key, title, "Too few users gave labels to hold any out.")
    precision, recall, f1 = precision_recall_f1(refresh.label_tally)
    shown = sorted(_commonest(held, MOST_BARS), key=lambda label: -f1[label])
    notes = [
        f"F1 {f1[at]:.3f}, on {plural(held[at], 'user')}<br>"
        f"precision {precision[at]:.3f}, recall {recall[at]:.3f}"
        for at in shown
    ]
    names = [refresh.labels[at] for at in shown]
    figure = charts.bars(
        names, f1[shown], notes, TEAL, axis("F1", range=[0, 1]), texttemplate="%{x:.2f}"
    )
    finding = (
        f"Micro-F1 is {refresh.f1:.3f} and macro-F1 {f1[held > 0].mean():.3f},"
        f" on {plural(refresh.validated, 'held-out user')}."
    )
    guide = (
        "Labelled users had their labels hidden, and the model decided them again. At 1 it found"
        f" everyone who holds the label, and nobody else.{_omission_note(len(shown), refresh)}"
    )
    return Chart(key, title, finding, guide, *figure)


def _associations(refresh: Refresh, associations: Associations) -> Chart:
    key, title, labels = "associations", "Label associations", pl.Series(refresh.labels)
    if len(labels) < 2:
        return Chart(key, title, "There is only one label.")
    given = refresh.profiles["labels"].filter(refresh.profiles["given"])
    holders, sets = label_matrix(given, labels), label_matrix(associations, labels)
    shown = _commonest(holders.sum(axis=0), MOST_ASSOCIATED)
    names = labels.gather(shown).to_list()
    matrix = normalised_associations(holders, sets)[shown][:, shown].toarray()
    if matrix.any():
        row, column = np.unravel_index(np.argmax(matrix + matrix.T), matrix.shape)
        finding = f"The closest pair is “{clipped(names[row])}” and “{clipped(names[column])}”."
        guide = (
            "A row shows how a label's pairings divide among the other labels, in users' own"
            " labels and any sets from --associations. Darker pairs go together more often."
        )
        form = ".0%"
    else:
        matrix = refresh.label_vectors[shown] @ refresh.label_vectors[shown].T
        finding = "No two of these labels occur together, so this compares their embeddings."
        guide = "The cosine between two labels. Darker pairs are held by more similar users."
        form = ".2f"
    np.fill_diagonal(matrix, np.nan)
    heatmap = {
        "type": "heatmap",
        "z": matrix,
        "customdata": [
            [f"{literal(one)} with {literal(other)}" for other in names] for one in names
        ],
        "hovertemplate": f"%{{customdata}}: %{{z:{form}}}<extra></extra>",
        "hoverongaps": False,
        "colorscale": [[0, "#eef3fb"], [1, BLUE]],
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": form},
        "xgap": 2,
        "ygap": 2,
    }
    layout = {
        "height": max(280, charts.rows_height(len(names))),
        "margin": {"t": 8},
        "xaxis": charts.named_axis(names),
        "yaxis": charts.named_axis(names, autorange="reversed"),
    }
    guide += _omission_note(len(shown), refresh)
    return Chart(key, title, finding, guide, [heatmap], layout)


def _commonest(holders: np.ndarray, most: int) -> list[int]:
    order = np.argsort(-holders, kind="stable")[:most]
    return order[holders[order] > 0].tolist()


def _omission_note(shown: int, refresh: Refresh) -> str:
    labels = len(refresh.labels)
    return f" These are the commonest {shown} of {labels:,} labels." if shown < labels else ""


def sammon_map(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return Sammon's mapping of shuffled rows onto a plane, with the first few as landmarks.

    It starts from the principal components, which alone would put distinct groups on one spot.

    >>> corners = sammon_map(np.eye(4, dtype=np.float32).repeat(2, axis=0))[::2]
    >>> bool(np.linalg.norm(corners[:, None] - corners, axis=2)[np.triu_indices(4, 1)].min() > 1)
    True
    """
    # This takes under 0.2 s of CPU for 1,500 users. sklearn's SpectralEmbedding takes 1.2 s with
    # its import, for a map in which 93% of nearest dots share a label, against 89% here.
    centred = vectors - vectors.mean(axis=0)
    _, directions = np.linalg.eigh(centred[:LANDMARKS].T @ centred[:LANDMARKS])
    points = centred @ directions[:, -2:]
    points += np.random.default_rng(0).normal(0, 0.01, points.shape)  # so that ties can part
    wanted = _distances(centred)
    weights = 1 / (wanted + NEAR)
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(SAMMON_STEPS):
        push = weights * wanted / np.maximum(_distances(points), 1e-3)
        points = (weights - push) @ points[:LANDMARKS] + push.sum(axis=1, keepdims=True) * points
    return points


def _distances(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    squares = (rows * rows).sum(axis=1)
    gaps = squares[:, None] + squares[:LANDMARKS] - 2 * rows @ rows[:LANDMARKS].T
    return np.sqrt(np.maximum(gaps, 0))
