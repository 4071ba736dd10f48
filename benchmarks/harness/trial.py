"""One use of the command: its options, its scratch folder, and how contestants take turns."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.harness import inputs
from benchmarks.harness.tables import Figures

SMALLEST = 200


@dataclass(frozen=True)
class Trial:
    scratch: Path
    runs: int = 3
    scale: float = 1.0
    log: inputs.Links | None = None
    only: Sequence[str] = ()

    def sized(self, count: int) -> int:
        return max(round(count * self.scale), SMALLEST)

    def links(self, count: int) -> inputs.Links:
        """The user's log, or else `count` generated links at full scale."""
        return self.log or inputs.generated(self.sized(count))

    def wants(self, name: str) -> bool:
        return not self.only or any(part.lower() in name.lower() for part in self.only)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder)

    def in_turns(
        self, contestants: Mapping[str, Callable[[], Figures]], warm_up: bool = False
    ) -> dict[str, Figures]:
        """The median of each figure. Taking turns spreads a machine's slow spells over all."""
        runs: dict[str, list[Figures]] = {name: [] for name in contestants if self.wants(name)}
        for name in runs if warm_up else ():
            contestants[name]()
        for number in range(1, self.runs + 1):
            for name, done in runs.items():
                print(f"{number}/{self.runs} {name}", file=sys.stderr)
                done.append(contestants[name]())
        return {name: medians(done) for name, done in runs.items()}


def medians(runs: Sequence[Figures]) -> Figures:
    """With the range of the first figure, as a percentage of its median."""
    middle = {column: median(run[column] for run in runs) for column in runs[0]}
    first, *_ = middle
    values = [run[first] for run in runs]
    if len(runs) > 1 and middle[first]:
        middle["range %"] = round(100 * (max(values) - min(values)) / middle[first])
    return middle
