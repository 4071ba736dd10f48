"""The benchmarks still run. Their times are not judged here."""

from functools import partial
from importlib import import_module

import polars as pl
import pytest
from typer.testing import CliRunner

from benchmarks import signs
from benchmarks.__main__ import BENCHMARKS, app
from benchmarks.harness import inputs, shapes
from benchmarks.harness.trial import Trial
from trustream import Model, compilation
from trustream.demo import Community
from trustream.ingest.files.logs import Logs
from trustream_core.runtime import programs


def rows(*words):
    """The printed figures, by the names of their row and column."""
    done = CliRunner().invoke(app, ["--runs=1", *map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    found = {}
    for line in done.stdout.splitlines():
        if line.startswith("|"):
            name, *cells = (cell.strip() for cell in line.split("|")[1:-1])
            if not name:
                header = cells
            found[name] = dict(zip(header, cells, strict=True))
    return found


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_loads_without_its_peers(name):
    assert callable(import_module(f"benchmarks.{name}").run)


def test_a_users_own_log_goes_through_us_and_a_peer(tmp_path):
    links = Community(50).links(600)
    stars = links.select(
        "src", "dst", stars=pl.col("type").replace_strict({"trust": 5, "distrust": 1})
    )
    stars.write_csv(log := tmp_path / "stars.csv")
    found = rows(
        *("replay", "interfaces.formats", "interfaces.python"),
        *("--log", log, "--trust-min=4", "--distrust-max=2"),
        *("--only=paper", "--only=River", "--only=CSV, gzip", "--only=learn_many"),
    )
    assert float(found["trustream --preset paper"]["AUC"]) > 0.6
    assert float(found["River BiasedMF"]["AUC"]) > 0.6
    assert found["CSV, gzip"]["events/s"]
    assert found["learn_many"]["times River"]


def test_the_kernel_runs_without_numba(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert rows("kernel", "--scale=0", "--only=trustream")["trustream"]["events/s"]


def test_an_ablation_changes_the_result_or_else_fails(tmp_path, monkeypatch, capsys):
    links = Community(200).links(3000).drop("ts")
    links.write_ndjson(log := tmp_path / "without times.jsonl")
    monkeypatch.setattr(programs, "cache", partial(compilation.kept, tmp_path))
    before = Model().apply(links)  # the whole model's program is now kept
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=0")  # each row compiles anew
    some = {name: signs.ABLATIONS[name] for name in ("nothing", "the head", "features: times")}
    monkeypatch.setattr(signs, "ABLATIONS", some)

    with pytest.raises(SystemExit, match="features: times"):
        signs.ablation([log])
    whole, headless = (line.split("|")[2] for line in capsys.readouterr().out.splitlines())
    assert headless != whole
    assert Model().apply(links)["p_trust"].equals(before["p_trust"])


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_a_shape_is_bad_only_where_it_means_to_be(shape, tmp_path):
    log = shapes.written(tmp_path / "log", shapes.SHAPES[shape](Community(200).links(1000)))
    chunks, bad = list(Logs([log])), 10 * ("bad" in shape)
    assert sum(len(chunk.dead_letters) for chunk in chunks) == bad
    assert sum(len(chunk.batch) for chunk in chunks) == 1000 - bad


def test_generated_links_are_made_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(inputs, "CHUNK", 300)
    links = inputs.generated(1000)
    made = links.path.stat().st_mtime_ns
    assert len(links.scan().collect()) == 1000
    assert inputs.generated(1000).path.stat().st_mtime_ns == made


def test_contestants_take_turns_and_get_their_medians(tmp_path):
    clock = iter([1, 10, 9, 20, 2, 30])
    contestants = dict.fromkeys("ab", lambda: {"seconds": next(clock)})
    assert Trial(tmp_path, runs=3).in_turns(contestants) == {
        "a": {"seconds": 2, "range %": 400},
        "b": {"seconds": 20, "range %": 100},
    }
