"""The same links in shapes that stress different parts, as frames or as lines of JSON."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from trustream.demo import INTERESTS

ENDS = pl.col("src", "dst")
ROW = pl.int_range(pl.len())
MIX = {
    "trust": 0.35,
    "distrust": 0.1,
    "follow": 0.25,
    "support": 0.05,
    "forward": 0.05,
    "unfollow": 0.03,
    "retract": 0.02,
    "query": 0.1,
    "user": 0.049,
    "forget": 0.001,
}
BAD = (
    '{"type":"trust","src":"ann"',
    '{"type":"admire","src":"ann","dst":"bob"}',
    '{"type":"trust","src":"ann","dst":"ann"}',
    '{"type":"trust","src":"ann","dst":"bob","ts":"soon"}',
    '{"type":"trust","src":["ann"],"dst":"bob"}',
)


def long_ids(links: pl.DataFrame) -> pl.DataFrame:
    home = "https://social.example/federation/v2/accounts/8d1f4c7e-52ab-4e0b-9c36-d07a1be5f942/"
    return links.with_columns((home + ENDS).name.keep())


def non_ascii_ids(links: pl.DataFrame) -> pl.DataFrame:
    return links.with_columns(("用户·Жук·🦊" + ENDS).name.keep())


def new_users(links: pl.DataFrame) -> pl.DataFrame:
    return links.with_columns(src=pl.format("new-a{}", ROW), dst=pl.format("new-b{}", ROW))


def one_hub(links: pl.DataFrame) -> pl.DataFrame:
    return links.with_columns(dst=pl.lit("the hub"))


def mixed_types(links: pl.DataFrame) -> pl.DataFrame:
    drawn = np.random.default_rng(0).choice(len(MIX), len(links), p=list(MIX.values()))
    mixed = links.with_columns(type=pl.Series(list(MIX)).gather(drawn))
    is_link, describes = ~pl.col("type").is_in(["user", "forget"]), pl.col("type") == "user"
    return mixed.with_columns(
        pl.when(is_link).then(ENDS),
        *(pl.when(describes).then(column) for column in _description(pl.col("src"))),
        user=pl.when(~is_link).then("src"),
    )


def descriptions(links: pl.DataFrame) -> pl.DataFrame:
    """A `user` event for each source, with a few words."""
    users = links.select(user=pl.col("src").unique(maintain_order=True))
    return users.with_columns(*_description(pl.col("user")), type=pl.lit("user"))


def lines(events: pl.DataFrame) -> pl.Series:
    return pl.Series(events.write_ndjson().split("\n")[:-1])


def spoiled(good: pl.Series) -> pl.Series:
    """One line in a hundred is bad, in five ways."""
    places = np.arange(50, len(good), 100)
    return good.clone().scatter(places, pl.Series(BAD).gather(places // 100 % len(BAD)))


SHAPES: dict[str, Callable[[pl.DataFrame], pl.Series]] = {
    "plain": lines,
    "long ids": lambda links: lines(long_ids(links)),
    "non-ASCII ids": lambda links: lines(non_ascii_ids(links)),
    "all-new users": lambda links: lines(new_users(links)),
    "one hub": lambda links: lines(one_hub(links)),
    "mixed types": lambda links: lines(mixed_types(links)),
    "1% bad records": lambda links: spoiled(lines(links)),
    "long, mixed and 1% bad": lambda links: spoiled(lines(mixed_types(long_ids(links)))),
}


def written(path: Path, *parts: pl.Series) -> Path:
    pl.concat(parts).to_frame().write_csv(path, include_header=False, quote_style="never")
    return path


def described_log(path: Path, links: pl.DataFrame) -> Path:
    """A log from which profiles can be learned."""
    return written(path, lines(descriptions(links)), lines(links))


def _description(user: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """A fifth give their interest, which follows from an id's digits as in `Community`."""
    number = user.str.extract(r"(\d{1,9})$").cast(pl.Int64).fill_null(0)
    interest = number % len(INTERESTS)
    label = interest.replace_strict(dict(enumerate(INTERESTS)))
    words = label.replace_strict(INTERESTS).str.split(" ")
    text = pl.format("{} and topic{}", words.list.get(number // 7 % 5), number % 1009)
    return pl.when(number % 5 == 0).then(pl.concat_list(label)).alias("labels"), text.alias("text")
