"""One refresh, from start to end."""

from trustream.compilation import warn_of_fallbacks
from trustream.engine.state import GraphView
from trustream.refresh.digests import Associations, fingerprint, recipe
from trustream.refresh.result import Refresh
from trustream.settings import Settings


def refresh(
    view: GraphView,
    settings: Settings,
    associations: Associations = (),
    previous: Refresh | None = None,
) -> Refresh:
    """Train the profile model, starting from `previous`, and profile every user."""
    # JAX, SciPy and scikit-learn take seconds to import, and a look-up needs none of them.
    from trustream.refresh.inputs import community_of
    from trustream.refresh.outputs import aligned, profile_table
    from trustream_core.profiles import default, gcn_ia

    community, labels = community_of(view, settings.profiles, associations)
    model = gcn_ia if settings.preset == "paper" else default
    made_by = recipe(settings, associations)
    past = previous.weights if previous and previous.recipe == made_by else {}
    fit = model.fit(community, settings.profiles, past)
    warn_of_fallbacks()
    del community  # it is as large as the table that is built next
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
