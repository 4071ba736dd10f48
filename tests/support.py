"""Short ways to make events and engines, and to run the command line."""

import json
import subprocess
import sys

import polars as pl
from hypothesis import strategies as st

from trustream.engine.engine import Engine
from trustream.ingest.json_events import decode_events
from trustream.settings import load_settings

DAY, YEAR_2099 = 86_400, 4_070_908_800
PRESETS = ["default", "paper"]
LINK_TYPES = ["trust", "distrust", "query", "follow", "support", "forward", "unfollow", "retract"]


def link(type, src, dst, **more):
    return {"type": type, "src": src, "dst": dst, **more}


def about(type, user, **more):
    return {"type": type, "user": user, **more}


def batch(events):
    """Events, or a frame of them, of which none may be rejected."""
    events = events.to_dicts() if isinstance(events, pl.DataFrame) else events
    decoded = decode_events([json.dumps(event) for event in events], range(len(events)))
    assert decoded.faults == []
    return decoded.batch


def engine(preset="default", state=None, **settings):
    """`signs__rank=4` sets signs.rank."""
    dotted = {key.replace("__", "."): value for key, value in settings.items()}
    return Engine(load_settings({"preset": preset, **dotted}), state)


def contents(state):
    """A state in a form that == compares, without the random key that hides forgotten ids."""
    return (
        {name: fact for name, fact in state.facts.items() if name != "erasures"},
        {name: array.tobytes() for name, array in state.arrays.items()},
        state.frames["users"].rows(),
        [state.facts["clock"], *state.frames["erasures"].drop("digest", "tag").rows()],
    )


def write_events(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def read_records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def cli(*arguments, status=0, **options):
    command = [sys.executable, "-m", "trustream", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


FEW_IDS = st.sampled_from(["ann", "bob", "7", "007", "李雷", "x" * 40])
EARLY = st.integers(1, 30)


@st.composite
def events(draw, ids=FEW_IDS, times=EARLY):
    """An event of any type. With few ids, pairs and forgotten users come up again."""
    src, dst = draw(st.lists(ids, min_size=2, max_size=2, unique=True))
    type = draw(st.sampled_from([*LINK_TYPES, "trust", "distrust", "user", "forget"]))
    optional = {"ts": times, "id": ids}
    if type == "user":
        optional |= {
            "name": st.text(max_size=5),
            "text": st.text(max_size=9),
            "labels": st.lists(st.sampled_from("abc"), unique=True),
            "vector": st.lists(st.floats(-9, 9, width=32), max_size=3),
        }
    more = draw(st.fixed_dictionaries({}, optional=optional))
    return link(type, src, dst, **more) if type in LINK_TYPES else about(type, src, **more)
