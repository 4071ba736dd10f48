"""Take recorded logs through the engine, then refresh the profiles."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import msgspec
import polars as pl

from trustream.arguments import label_sets_of, path_of, reading_of, settings_of, wrong_type
from trustream.engine.engine import Applied
from trustream.errors import UsageError
from trustream.ingest.files.labels import read_associations
from trustream.ingest.files.logs import Chunk, Logs
from trustream.model import Model, load
from trustream.observe.quality import RunQuality
from trustream.observe.summary import Summary
from trustream.outputs import REPORT, STATE, FolderOutput, Format, MemoryOutput, staged
from trustream.refresh import PROFILE_SCHEMA
from trustream.report.page import Findings, write_report
from trustream.settings import Preset, load_settings, with_flags
from trustream.threads import Progress, behind, quiet, require_pools


@dataclass
class Result:
    """A finished replay. Where it wrote to a folder, the frames are read back on first use."""

    model: Model = field(repr=False)
    _findings: Findings
    _outputs: FolderOutput | MemoryOutput = field(repr=False)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        return msgspec.to_builtins(self._findings.summary)

    @property
    def warnings(self) -> list[str]:
        """Rejected records, and what may have been misread."""
        return self._findings.summary.warnings()

    @cached_property
    def predictions(self) -> pl.DataFrame:
        return self._outputs.predictions()

    @cached_property
    def rejected(self) -> pl.DataFrame:
        return self._outputs.rejected()

    @property
    def profiles(self) -> pl.DataFrame:
        return self.model.refresh.profiles if self.model.refresh else PROFILE_SCHEMA.to_frame()

    def write_report(self, path: str | Path) -> None:
        """Write the page that a replay with `out` leaves in `report.html`."""
        require_pools("polars")
        page = Path(path_of(path, "path"))
        write_report(page, self._findings, self.model.refresh, self.model.associations)


def replay(
    logs: Any,
    out: str | Path | None = None,
    *,
    preset: Preset | None = None,
    profiles: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    resume: str | Path | None = None,
    associations: str | Path | Sequence[Sequence[str]] | None = None,
    format: Format = "jsonl",
    progress: Progress = quiet,
    **reading: Any,
) -> Result:
    """Replay a log, a polars or pandas frame, or a list of them.

    The arguments are the options of `trustream replay`. `settings` takes dotted keys, and `reading`
    the fields of `Reading`. Without `out` nothing is written, and the predictions stay in memory.

    >>> ratings = pl.DataFrame({"rater": [1, 2, 3], "ratee": [9, 9, 9], "rating": [-4, -1, 0]})
    >>> result = replay(ratings, profiles=False)
    >>> result.summary["skipped"], result.predictions["dst_seen"].to_list()
    (1, [0, 1])
    """
    require_pools()
    if format not in get_args(Format):
        raise UsageError(f"format must be one of {', '.join(get_args(Format))}")
    if not callable(progress):
        raise wrong_type("progress", "a function", progress)
    config = path_of(config, "config") if config else None
    resume = path_of(resume, "resume") if resume else None
    chosen = with_flags(settings_of(settings), preset, profiles)
    model = load(resume, chosen, config) if resume else Model(load_settings(chosen, config))
    word2vec = model.settings.profiles.enabled and model.settings.profiles.word2vec
    if word2vec and not Path(word2vec).is_file():  # now, and not after all the learning
        raise UsageError(f"profiles.word2vec: there is no file {word2vec}")
    how = reading_of(reading)
    if isinstance(associations, str | os.PathLike):
        model.associations = read_associations(os.fspath(associations), how.encoding)
    elif associations is not None:
        model.associations = label_sets_of(associations)
    listed = logs if isinstance(logs, list | tuple) else [logs]
    sources = Logs(listed, how, model.settings.sources, model.scale)

    if out is None:
        memory = MemoryOutput()
        return Result(model, run(model, sources, memory, progress), memory)
    with staged(Path(path_of(out, "out")), format, sources.paths) as folder:
        findings = run(model, sources, folder, progress)
        if model.refresh and format == "parquet":
            model.refresh.profiles.write_parquet(folder.path / "profiles.parquet")
        elif model.refresh:
            folder.append("profiles.jsonl", model.refresh.records())
        write_report(folder.path / REPORT, findings, model.refresh, model.associations)
        folder.finish(findings.summary)
    return Result(model, findings, folder)


def run(
    model: Model, logs: Logs, outputs: FolderOutput | MemoryOutput, progress: Progress
) -> Findings:
    """Learn the logs, refresh the profiles, and save the state if there is a folder for it."""
    started, engine, quality, summary = time.monotonic(), model.engine, RunQuality(), Summary()

    def learn(chunk: Chunk, share: float | None) -> None:
        queue_record(chunk, engine.start(chunk.batch))
        progress("Learning", share)

    def record(chunk: Chunk, applied: Callable[[], Applied]) -> None:
        predictions, refused = applied()
        rejected = [*chunk.dead_letters, *logs.dead_letters(refused, chunk.batch)]
        outputs.add(predictions, rejected)
        quality.update(predictions)
        summary.count(len(chunk.batch) - len(refused), chunk.skipped, rejected)
        summary.predictions += len(predictions)

    # Reading stays in this thread, where Ctrl-C can interrupt a wait for standard input.
    with behind(record) as queue_record, behind(learn) as queue_learn:
        for chunk in logs:
            queue_learn(chunk, logs.progress)
    summary.conclude(logs.warnings)
    model.scale = logs.scale

    # From a cold start, so that a resumed replay gives the same profiles as an unbroken one.
    model.refresh = None
    state = outputs.path / STATE if isinstance(outputs, FolderOutput) else None
    if model.settings.profiles.enabled:
        progress("Refreshing profiles", None)
        refresh = model.refresh_profiles(save_to=state)
        summary.profiles, summary.profile_f1 = len(refresh.profiles), refresh.f1
    progress("Saving", None)
    if state and not model.refresh:
        model.save(state)
    summary = msgspec.structs.replace(
        summary,
        **quality.overall.scores()._asdict(),
        threshold=quality.threshold,
        drifts=len(quality.drift.marks),
        users=engine.users,
        links=engine.links,
        seconds=round(time.monotonic() - started, 3),
        settings=model.settings.of_models(),
    )
    return Findings([path.name for path in logs.paths], summary, quality)
