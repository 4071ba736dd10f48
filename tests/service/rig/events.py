"""Seeded events."""

import numpy as np
import polars as pl


def links(first, count, users=300):
    """Trust, distrust and queries whose ids count up from `first`. Every fifth user is disliked."""
    random = np.random.default_rng(first)
    src = random.integers(users, size=count)
    dst = (src + random.integers(1, users, size=count)) % users
    kind = np.where(random.random(count) < np.where(dst % 5, 0.1, 0.8), "distrust", "trust")
    number = np.arange(first, first + count)
    columns = {"type": np.where(number % 17, kind, "query"), "src": src, "dst": dst, "id": number}
    return pl.DataFrame(columns | {"ts": 1.7e9 + number}).with_columns(
        pl.format("u{}", pl.col("src")), pl.format("u{}", pl.col("dst")), pl.col("id").cast(str)
    )


def community(users=240):
    """Three circles whose members follow each other. Half of the users give their label."""
    random, labels = np.random.default_rng(0), ["Health", "Music", "Tourism"]
    events = []
    for user in range(users):
        given = {"labels": [labels[user % 3]]} if user % 2 else {}
        events.append({"type": "user", "user": member(user), "text": labels[user % 3], **given})
        for step in random.choice(np.arange(3, users, 3), 4, replace=False):
            events.append(
                {"type": "follow", "src": member(user), "dst": member((user + step) % users)}
            )
    return events


def member(number):
    return f"member-{number:04}"
