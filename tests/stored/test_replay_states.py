"""The states that earlier releases' replays wrote open whole."""

import hashlib
import json

import msgspec
import numpy as np
import polars as pl
import pytest

import trustream
from tests.stored.archives import as_held, as_written, manifest_of, rewrite, unpacked
from tests.support import PRESETS, about, batch, cli, link, read_records, write_events
from trustream.snapshots.saves import read_refresh

START = 1_700_000_000


@pytest.fixture(params=PRESETS)
def stored(request, tmp_path):
    return unpacked(f"replay-{request.param}", tmp_path / request.param)


def test_users_links_erasures_and_profiles_are_as_written(stored):
    model = trustream.load(stored / "state")
    assert as_held(model.engine.export()) == as_written(stored / "state")
    assert [model.engine.forgets(f"u{n}") for n in (3, 4, 5, 7, 9)] == [1, 0, 2, 1, 1]
    assert (model.settings.preset, model.settings.caps.users) == (stored.name, 70)
    profiles = read_records(stored / "profiles.jsonl")
    assert len(profiles) == 57
    assert [json.loads(msgspec.json.encode(model.profile(p["user"]))) for p in profiles] == profiles


def test_each_field_and_shared_array_holds_what_its_name_says(tmp_path):
    stored = unpacked("replay-default", tmp_path)
    arrays = trustream.load(stored / "state").engine.export().arrays
    records, folder = arrays["records"], manifest_of(stored / "state")[0].parent
    words, seen = np.load(folder / "records.npy"), records["seen"]
    changed = records.view(np.uint32).reshape(words.shape) != words
    assert changed.sum() == changed[:, 8 + 15].sum() == 2, "only the rating dated 2099"
    assert (records["history.counts"].sum(axis=1)[::2] == seen[::2]).all()
    assert ((records["accumulator"] > 0) == (seen > 0)).all()
    assert ((records["history.last.time"] >= START) == (seen > 0)).all()
    assert np.isin(records["streak.target"][::2][seen[::2] > 0], records["tag"][1::2]).mean() > 0.8
    for new, old in {
        "trained": "age",
        "adam.steps": "optimiser.2.count",
        "adam.mu.hidden": "optimiser.0.mu.hidden",
        "adam.nu.hidden": "optimiser.0.nu.hidden",
    }.items():
        assert (arrays[f"shared.head.{new}"] == np.load(folder / f"shared.head.{old}.npy")).all()


def test_look_ups_know_every_standing_sign(stored):
    signs = pl.read_ndjson(stored / "predictions.jsonl", infer_schema_length=None)
    signs = signs.unique(["src", "dst"], keep="last")
    is_erased = pl.any_horizontal(pl.col("src", "dst").is_in(["u3", "u5", "u7", "u9"]))
    answers = trustream.load(stored / "state").predict_many(signs["src", "dst"])
    expected = signs.select(pl.when(~is_erased).then("actual")).to_series()
    assert answers["standing"].to_list() == expected.to_list()
    assert answers["p_trust"].is_between(0, 1).all()


def test_the_commands_read_it(tmp_path):
    stored = unpacked("replay-default", tmp_path)
    state = f"--state={stored / 'state'}"
    answer = json.loads(cli("predict", "安", "u1", state, "--json").stdout)
    assert (answer["standing"], answer["src_seen"]) == ("trust", 1)
    assert json.loads(cli("profile", "安", state, "--json").stdout) in read_records(
        stored / "profiles.jsonl"
    )


def test_a_replay_resumes_with_the_next_seq_and_late_events_still_barred(stored):
    log = write_events(
        stored / "more.jsonl",
        [
            link("trust", "u3", "u1", ts=START + 902),
            about("user", "u7", text="late", ts=START + 800),
            link("trust", "u5", "u1", ts=START + 906),
        ],
    )
    settings = {"profiles.enabled": False} if stored.name == "default" else {}
    result = trustream.replay(log, resume=stored / "state", settings=settings)
    first = len(read_records(stored / "predictions.jsonl"))
    assert result.predictions["seq"].to_list() == [first, first + 1]
    assert result.model.engine.knows(["u3", "u7", "u5"]).tolist() == [False, False, True]


def test_bars_and_a_clock_in_2099_heal(stored):
    ours = trustream.load(stored / "state").engine
    later = [link("trust", user, "u1", ts=START + 906) for user in ("u7", "u9", "u10")]
    ours.apply(batch([about("forget", "u10"), *later]))
    assert ours.knows(["u7", "u9", "u10"]).all()


def test_a_services_paper_state_with_a_clock_in_2099_takes_the_time_it_was_saved(tmp_path):
    state = unpacked("replay-paper", tmp_path) / "state"
    path, manifest = manifest_of(state)
    manifest["facts"]["service"] = {}
    rewrite(path, manifest | {"time": START + 5000})
    ours = trustream.load(state).engine
    later = [link("trust", f"u{n}", "u2", ts=START + ts) for n, ts in ((1, 4999), (3, 5001))]
    ours.apply(batch([about("forget", "u1"), about("forget", "u3"), *later]))
    assert ours.knows(["u1", "u3"]).tolist() == [False, True]


def test_a_rating_dated_2099_no_longer_spoils_look_ups(tmp_path):
    ours = trustream.load(unpacked("replay-default", tmp_path) / "state").engine
    undated, now = ours.predict_frame(["u8"] * 2, ["u1"] * 2, [None, START + 905])["p_trust"]
    assert undated == now


def test_late_events_stay_barred_in_a_large_batch_and_after_saving(stored):
    trustream.load(stored / "state").save(stored / "saved")
    assert manifest_of(stored / "saved")[1]["format"] > 1, "the earlier release would misread it"
    ours = trustream.load(stored / "saved").engine
    ours.apply(batch([link("trust", f"u{n}", "u1", ts=START + 5) for n in (3, 5, 7, 9)] * 50))
    assert not ours.knows(["u3", "u5", "u7", "u9"]).any()


def test_a_state_that_counts_no_forgets_has_one_for_each_erased_user(stored):
    path, manifest = manifest_of(stored / "state")
    erasures = path.with_name("erasures.parquet")
    pl.read_parquet(erasures.read_bytes()).drop("forgets").write_parquet(erasures)
    manifest["files"][erasures.name] = hashlib.sha256(erasures.read_bytes()).hexdigest()
    rewrite(path, manifest)
    ours = trustream.load(stored / "state").engine
    assert [ours.forgets(user) for user in ("u3", "u4", "u5")] == [1, 0, 1]


def test_a_refresh_without_a_tally_has_zeros(stored):
    [path] = stored.glob("state/refresh-*/manifest.json")
    manifest = json.loads(path.read_text())
    del manifest["files"]["label_tally.npy"]
    rewrite(path, manifest)
    tally = read_refresh(stored / "state").arrays["label_tally"]
    assert tally.tolist() == [[0, 0, 0]] * len(manifest["facts"]["labels"])


def test_the_warm_start_networks_have_their_present_names(stored):
    old, new = {"default": ("blend", "stacking"), "paper": ("published", "paper")}[stored.name]
    arrays = read_refresh(stored / "state").arrays
    [file] = stored.glob(f"state/refresh-*/first.{old}.npy")
    assert (arrays[f"first.{new}"] == np.load(file)).all()
    assert not any(name.endswith(old) for name in arrays)
