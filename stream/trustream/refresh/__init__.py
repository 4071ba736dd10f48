"""A refresh: a graph view in, interest profiles out. Importing this loads neither JAX nor SciPy."""

from trustream.compilation import warn_of_fallbacks
from trustream.engine.state import GraphView
from trustream.refresh.digests import Associations, fingerprint, recipe
from trustream.refresh.result import Refresh
from trustream.refresh.table import PROFILE_SCHEMA, changed_profiles, profile_frame, profile_records
from trustream.settings import Settings

__all__ = [
    "PROFILE_SCHEMA",
    "Refresh",
    "changed_profiles",
    "fingerprint",
    "profile_frame",
    "profile_records",
    "refresh",
]


def refresh(
    view: GraphView,
    settings: Settings,
    associations: Associations = (),
    previous: Refresh | None = None,
) -> Refresh:
    """Train the profile model, starting from `previous`, and profile every user."""
    # JAX and SciPy take seconds to import, and reading a stored refresh needs neither.
    from trustream.refresh.inputs import labelled_graph
    from trustream.refresh.outputs import aligned, profile_table
    from trustream_core.profiles import default, gcn_ia

    graph, labels = labelled_graph(view, settings.profiles, associations)
    model = gcn_ia if settings.preset == "paper" else default
    made_by = recipe(settings, associations)
    past = previous.weights if previous and previous.recipe == made_by else {}
    fit = model.fit(graph, settings.profiles, past)
    warn_of_fallbacks()
    del graph  # it is as large as the table that is built next
    if previous:
        fit = aligned(fit, view.users["user"], previous.profiles)
    number = previous.number + 1 if previous else 1
    return Refresh(
        number=number,
        f1=fit.f1,
        validated=fit.validated,
        fingerprint=fingerprint(view, settings, associations),
        recipe=made_by,
        labels=labels,
        profiles=profile_table(view.users, labels, fit, settings.profiles.top_scores, number),
        label_vectors=fit.label_embeddings,
        label_tally=fit.tally,
        weights=fit.weights,
    )
