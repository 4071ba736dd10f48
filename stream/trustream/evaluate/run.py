"""`trustream evaluate`: read a log once, and run every comparison that it allows."""

from collections.abc import Sequence

import msgspec

from trustream.engine import signs
from trustream.errors import UsageError
from trustream.evaluate import baselines, links, profiles
from trustream.ingest.files.logs import Logs
from trustream.observe.summary import ReadCounts
from trustream.refresh.digests import Associations
from trustream.settings import Settings
from trustream.threads import Progress, quiet

PAPER_NAMES = {"paper": "gcn-ia"}


class Evaluation(msgspec.Struct):
    read: ReadCounts
    stream: links.SignComparison | None = None
    held_out: links.SignComparison | None = None
    profiles: "profiles.ProfileComparison | None" = None


def evaluate(
    logs: Logs,
    settings: Settings,
    *,
    models: Sequence[str] = (),
    splits: int = 3,
    truth: profiles.Truth | None = None,
    associations: Associations = (),
    progress: Progress = quiet,
) -> Evaluation:
    """Compare sign models where the log has signs, and profile models where it has labels."""
    known = dict.fromkeys([*signs.MODELS, *baselines.MODELS, *baselines.ABLATIONS])
    if unknown := {*models} - {*known}:
        raise UsageError(f"no model is called {min(unknown)!r}. There are {', '.join(known)}.")
    sign_models = [name for name in dict.fromkeys(models or signs.MODELS) if name in signs.MODELS]
    profile_models = [PAPER_NAMES.get(name, name) for name in models or baselines.MODELS]

    report = Evaluation(ReadCounts())
    stream = links.ProgressiveValidation(settings, sign_models or ["paper"])
    for batch, rejected, skipped in logs:
        refused = stream.apply(batch)
        dead_letters = [*rejected, *logs.dead_letters(refused, batch)]
        report.read.count(len(batch) - len(refused), skipped, dead_letters)
        progress("Predicting the stream", logs.progress)
    report.read.conclude(logs.warnings)
    view = stream.view()

    if sign_models and len(links.standing_signs(view)) > 1:
        report.stream = stream.comparison()
        progress("Predicting held-out links", None)
        report.held_out = links.held_out(view, settings, sign_models, splits)
    labelled = (view.users["labels"].list.len() > 0).sum()
    if truth or (settings.profiles.enabled and labelled > 1):
        progress("Predicting held-out labels", None)
        report.profiles = profiles.compare(
            view, settings, associations, models=profile_models, truth=truth, splits=splits
        )
        if truth and (absent := len(truth) - report.profiles.users):
            report.read.doubts.append(f"{absent} users of --truth are unlabelled or not in the log")
    if not (report.stream or report.profiles):
        raise UsageError(
            "nothing to evaluate: the log has neither signs nor labels for these models"
        )
    return report
