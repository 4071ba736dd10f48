"""Results change only together with `SEMANTICS`, or a journal would replay to another model."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.stored import golden
from tests.support import PRESETS

TOLERANCE = 2e-5
"""For scores, which another CPU or release of JAX rounds differently. All else must be equal."""
SCORES = "p_trust", "threshold"
FOLDER = golden.folder_of(golden.ROOT)
ADVICE = "If results are meant to change, raise SEMANTICS and run `python -m tests.stored.golden`."


@pytest.mark.parametrize("preset", PRESETS)
def test_results_are_those_stored_for_this_semantics_version(preset):
    assert FOLDER.exists(), ADVICE
    for name, found in golden.results(golden.stored_events(FOLDER), preset).items():
        stored = pl.read_parquet(FOLDER / f"{preset}-{name}.parquet")
        try:
            assert_frame_equal(
                *(f.drop(SCORES, strict=False) for f in (found, stored)), check_exact=True
            )
            for score in SCORES if name == "predictions" else ():
                assert (found[score] - stored[score]).abs().to_numpy().max() < TOLERANCE
        except AssertionError as error:
            error.add_note(f"The {name} have changed. {ADVICE}")
            raise


@pytest.mark.parametrize("preset", PRESETS)
def test_no_stored_decision_is_so_close_that_rounding_could_turn_it(preset):
    stored = pl.read_parquet(FOLDER / f"{preset}-predictions.parquet")
    margin = (stored["p_trust"] - stored["threshold"]).abs().min()
    assert margin > 10 * TOLERANCE, "store this version with another seed"


def test_renewing_replaces_an_earlier_version_but_never_the_same_one(tmp_path):
    (tmp_path / "semantics-1").mkdir()
    golden.renew(tmp_path)
    assert list(tmp_path.iterdir()) == [golden.folder_of(tmp_path)]
    (file := golden.folder_of(tmp_path) / "default-predictions.parquet").write_text("as it was")
    with pytest.raises(SystemExit, match="only with a higher SEMANTICS"):
        golden.renew(tmp_path)
    assert file.read_text() == "as it was"
