"""A made-up community, for the demo, the tests and the benchmarks."""

from pathlib import Path

import numpy as np
import polars as pl

from trustream.ingest.json_events import ENCODER
from trustream.records import UserEvent

START = 1_700_000_000
INTERESTS = {
    "Cooking": "recipes baking sourdough spices pasta",
    "Finance": "stocks savings markets budget funds",
    "Health": "running yoga sleep nutrition cycling",
    "Music": "guitar concerts vinyl jazz choir",
    "Science": "physics telescopes biology fossils maths",
    "Tourism": "hiking beaches hostels islands trains",
}
SIDELINES = {"Cooking": "Health", "Health": "Tourism", "Science": "Finance", "Music": "Tourism"}
"""What the users with one interest tend to like as well."""
SMALL_TALK = "coffee weekend family photos city friends news weather"


class Community:
    """A generator of events, whose users differ in activity, generosity and reliability."""

    def __init__(self, users: int, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.size = users
        self.generosity = self.random.normal(0, 1.2, users)
        self.reliability = self.random.normal(0, 1.5, users)
        self._by_activity = self.random.permutation(users)
        self._clock = float(START)

    def interest(self, users: np.ndarray) -> np.ndarray:
        return users % len(INTERESTS)

    def pairs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw pairs of users, heavy-tailed at both ends. About half share an interest."""
        src, dst = self._by_activity[(self.size * self.random.random((2, count)) ** 3).astype(int)]
        alike = (dst - self.interest(dst) + self.interest(src)) % self.size
        dst = np.where(self.random.random(count) < 0.4, alike, dst)
        return src, np.where(src == dst, (dst + len(INTERESTS)) % self.size, dst)

    def links(self, count: int, follows: float = 0.0) -> pl.DataFrame:
        """Return the next events, a second apart: trust and distrust, and this share of follows."""
        src, dst = self.pairs(count)
        alike = self.interest(src) == self.interest(dst)
        liking = 1.5 + 1.5 * alike + self.generosity[src] + self.reliability[dst]
        kind = np.where(
            self.random.random(count) < follows, 2, self.random.logistic(0, 1, count) < liking
        )
        self._clock += count
        return pl.DataFrame(
            {
                "type": pl.Series(["distrust", "trust", "follow"]).gather(kind),
                "src": "u" + pl.Series(src).cast(pl.String),
                "dst": "u" + pl.Series(dst).cast(pl.String),
                "ts": np.arange(self._clock - count, self._clock),
            }
        )

    def turn_hostile(self, share: float) -> None:
        """Make this share of the users distrust most others, and be distrusted by most."""
        turned = self.random.random(self.size) < share
        self.generosity[turned] -= 5
        self.reliability[turned] -= 5

    def descriptions(self, labelled: float, sidelines: float = 0.0) -> list[UserEvent]:
        """Return a `user` event for each: a few words, and labels for the share `labelled`.

        The share in `sidelines` have a second interest.
        """
        events = []
        for user, interest in enumerate(self.interest(np.arange(self.size))):
            label = list(INTERESTS)[interest]
            words = list(self.random.choice(f"{INTERESTS[label]} {SMALL_TALK}".split(), 3))
            held: list[str | int] = [label]
            if sidelines and self.random.random() < sidelines:
                others = [other for other in INTERESTS if other != label]
                usual = label in SIDELINES and self.random.random() < 0.7
                second = SIDELINES[label] if usual else str(self.random.choice(others))
                held.append(second)
                words.append(self.random.choice(INTERESTS[second].split()))
            labels = held if self.random.random() < labelled else None
            events.append(UserEvent("user", f"u{user}", labels=labels, text=" ".join(words)))
        return events


def write_log(path: Path, seed: int = 0) -> Path:
    """Write the demo's log, in which some users turn hostile two thirds of the way through."""
    community = Community(2000, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as log:
        log.write(ENCODER.encode_lines(community.descriptions(labelled=0.3, sidelines=0.3)))
        log.flush()
        community.links(32_000, follows=0.2).write_ndjson(log)
        community.turn_hostile(0.15)
        community.links(18_000, follows=0.2).write_ndjson(log)
    return path
