import polars as pl
import pytest

import trustream
from tests.profiles.graphs import accuracy

pytestmark = pytest.mark.data


@pytest.mark.parametrize(
    ("name", "preset", "least"),
    [("weibo", "default", 0.847), ("cora_text", "default", 0.857), ("cora_text", "paper", 0.78)],
)
def test_decided_labels_are_as_good_as_documented(public_data, name, preset, least):
    folder = public_data / "profiles"
    truth = pl.read_ndjson(folder / f"{name}.truth.jsonl.gz").select("user", "labels")
    result = trustream.replay(folder / f"{name}.jsonl.gz", preset=preset).model.refresh
    assert accuracy(result, dict(truth.rows())) >= least
