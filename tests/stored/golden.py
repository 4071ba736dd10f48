"""The results that each semantics version gives for a small stream with every kind of event.

After raising `SEMANTICS`, store the new results with `python -m tests.stored.golden`.
"""

import json
import random
import shutil
import sys
from pathlib import Path

import polars as pl

from tests.support import DAY, LINK_TYPES, PRESETS, YEAR_2099, about, batch, engine, link
from trustream.engine.engine import SEMANTICS

ROOT = Path(__file__).with_name("golden-results")
CAPS = {"caps__users": 150, "caps__links": 1250, "caps__labels": 4}


def folder_of(root):
    return root / f"semantics-{SEMANTICS}"


def make_events():
    """Return ordinary traffic, with two sources that get muted, wrong dates and a long gap."""
    draw, events, now = random.Random(0), [], 1.7e9
    types = [*LINK_TYPES, "user", "forget"] + ["trust"] * 20 + ["query", *LINK_TYPES[3:]] * 2
    for number in range(3000):
        src, dst = (int(170 * draw.random() ** 3) for _ in range(2))
        dst, type = dst + (src == dst), draw.choice(types)
        if type == "trust" and draw.random() < (0.7 if dst % 5 == 0 else 0.1):
            type = "distrust"
        if type == "user":
            event = about(type, f"u{src}", labels=draw.sample("abcde", 1))
        elif type == "forget":
            event = about(type, f"u{draw.randrange(170)}")
        elif number < 9 or (1500 <= number < 2000 and number % 2):
            event = link("distrust", "troll", f"u{number // 2 % 170}")
        elif 100 <= number < 112:
            event = link(("trust", "distrust")[number % 2], "李雷", "u1")
        else:
            event = link(type, f"u{src}", f"u{dst}")
        now += 90 * DAY if number == 2000 else draw.choice([0, 1, 60, 3600])
        wrong = [None, 0, now - 9 * DAY, now + DAY / 2, now + 3 * DAY, now + 365 * DAY, YEAR_2099]
        ts = draw.choice(wrong) if draw.random() < (0.5 if type == "forget" else 0.15) else now
        events.append(event | {"id": str(number)} | ({} if ts is None else {"ts": ts}))
    # Undated queries show the clock, as wrong dates move it and right ones bring it back.
    for ts in [now + 500 * DAY] * 12 + [now] * 40:
        events += [link("follow", "u0", "u1", ts=ts), link("query", "u0", "u1")]
    return events


def results(events, preset):
    """Return the predictions, the refused events, and the users and links that are left."""
    ours = engine(preset, **CAPS)
    predictions, refused = ours.apply(batch(events))
    view = ours.view()
    return {
        "predictions": predictions,
        "refused": pl.DataFrame(refused, orient="row").select("place", "reason"),
        "users": view.users,
        "links": pl.DataFrame({"pair": view.pairs, "relations": view.relations}),
    }


def stored_events(folder):
    return [json.loads(text) for text in pl.read_parquet(folder / "events.parquet")["json"]]


def renew(root):
    """Store this version's results in place of the last one's. Its own are never replaced."""
    if (folder := folder_of(root)).exists():
        sys.exit(f"{folder} exists. Results may change only with a higher SEMANTICS.")
    events, earlier = make_events(), list(root.glob("semantics-*"))
    frames = {"events": pl.DataFrame({"json": map(json.dumps, events)})}
    for preset in PRESETS:
        frames |= {f"{preset}-{name}": frame for name, frame in results(events, preset).items()}
    folder.mkdir(parents=True)
    for name, frame in frames.items():
        frame.write_parquet(folder / f"{name}.parquet", compression_level=19)
    for old in earlier:
        shutil.rmtree(old)


if __name__ == "__main__":
    renew(ROOT)
