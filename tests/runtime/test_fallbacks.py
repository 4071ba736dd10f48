"""The engine on a JAX that lacks or has changed a private or experimental feature."""

import functools
import gc
import os
import re
from pathlib import Path

import jax
import jax.experimental.buffer_callback
import numpy as np
import polars as pl
import pytest
from scipy.sparse import random_array

import trustream
import trustream_core
from tests.support import PRESETS, batch, contents, engine
from trustream import threads
from trustream.demo import Community
from trustream_core.runtime import allocation, loops, programs, sparse
from trustream_core.runtime.fallbacks import JaxFeature

pytestmark = pytest.mark.xdist_group("fallbacks")

MISSING = {
    JaxFeature.CLIENT: "jaxlib.xla_client.make_cpu_client",
    JaxFeature.SINGLE_KERNEL: "jax.experimental.xla_metadata.set_xla_metadata",
    JaxFeature.RESERVED_MEMORY: "jax.experimental.buffer_callback.buffer_callback",
    JaxFeature.SERIALIZATION: "jax.experimental.serialize_executable.serialize",
}
EVENTS = batch(Community(300).links(3000, follows=0.2))
ROWS = np.arange(12, dtype=np.uint32).reshape(3, 4)


def replayed(preset):
    """The predictions and the state, with a restore and a copy on the way."""
    first = engine(preset)
    early = first.apply(EVENTS[:500]).predictions
    second = engine(preset, first.export()).copy()
    return pl.concat([early, second.apply(EVENTS[500:]).predictions]), contents(second.export())


@pytest.fixture(scope="module")
def expected():
    return {preset: replayed(preset) for preset in PRESETS}


@pytest.fixture
def without(monkeypatch, failures):
    """Removes features from JAX, and forgets what was made with them."""

    def forget(name):
        fresh = functools.cache(getattr(allocation, name).__wrapped__)
        monkeypatch.setattr(allocation, name, fresh)

    def remove(*features):
        jax.devices("cpu")  # JAX needs `make_cpu_client` itself
        for feature in features:
            monkeypatch.delattr(MISSING[feature])
        forget("_allocator")
        if set(features) <= {JaxFeature.RESERVED_MEMORY}:
            return  # the programs stay the same, and take seconds to compile
        forget("_cpu")
        for program in gc.get_objects():
            if issubclass(type(program), programs.Program):
                monkeypatch.setattr(program, "_compiled", {})

    return remove


def test_this_jax_has_every_feature(expected):
    sparse.sparse_matrix(random_array((3, 3), density=0.5, format="csr", rng=0))
    assert programs.target() and programs.failures == {}


@pytest.mark.parametrize("feature", MISSING)
def test_without_one_feature_the_engine_warns_and_gives_the_same_bits(
    expected, without, failures, feature
):
    without(feature)
    with pytest.warns(RuntimeWarning) as warned:
        predictions, state = replayed("paper")
    assert any(feature.value in str(warning.message) for warning in warned)
    # On JAX's own client, XLA may decline to make one kernel.
    assert failures.keys() - {JaxFeature.SINGLE_KERNEL} == {feature} - {JaxFeature.SINGLE_KERNEL}
    assert (predictions.rows(), state) == (expected["paper"][0].rows(), expected["paper"][1])


@pytest.mark.filterwarnings("ignore:trustream cannot use")
def test_without_any_feature_only_the_default_models_rounding_differs(expected, without, failures):
    """Outside a single kernel, XLA sums the head's one matrix product in another order."""
    without(*MISSING)
    assert replayed("paper")[0].rows() == expected["paper"][0].rows()
    found, wanted = replayed("default")[0], expected["default"][0]
    assert failures.keys() == MISSING.keys()
    assert found.drop("p_trust").equals(wanted.drop("p_trust"))
    np.testing.assert_allclose(found["p_trust"], wanted["p_trust"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "changed"),
    [("SMALL_CALL", {"a_mark_that_xla_ignores": "true"}), ("KERNEL_OPTIONS", {"xla_gone": True})],
)
def test_an_ignored_mark_or_an_unknown_option_is_noticed(failures, monkeypatch, name, changed):
    def sums():
        def loop(total, count):
            return loops.each(lambda total, i: (total + i, total + i), total, count, 5)

        return loops.kernel()(loop)(allocation.on_cpu(np.uint32(0)), np.uint32(4))[1].tolist()

    assert (sums(), failures) == ([0, 1, 3, 6, 0], {})
    monkeypatch.setattr(programs, name, changed)
    assert (sums(), list(failures)) == ([0, 1, 3, 6, 0], [JaxFeature.SINGLE_KERNEL])


def test_a_fault_in_a_loop_is_raised_and_not_blamed_on_jax(failures):
    with pytest.raises(TypeError):
        loops.kernel()(lambda rows: rows @ rows)(ROWS)
    assert failures == {}


def test_a_callback_that_is_given_a_copy_is_noticed(without, failures, monkeypatch):
    real = jax.experimental.buffer_callback.buffer_callback

    def copying(callback, shape):
        return real(lambda context, out, *more: callback(context, np.array(out), *more), shape)

    without()
    monkeypatch.setattr(MISSING[JaxFeature.RESERVED_MEMORY], copying)
    assert np.array_equal(np.asarray(allocation.table_of(ROWS))[:3], ROWS)
    assert list(failures) == [JaxFeature.RESERVED_MEMORY]


@pytest.mark.parametrize("before", [None, "7"])
def test_our_client_leaves_the_environment_as_it_was(monkeypatch, before):
    monkeypatch.setenv("PJRT_NPROC", before or "")
    if not before:
        monkeypatch.delenv("PJRT_NPROC")
    allocation._own_device()
    assert os.environ.get("PJRT_NPROC") == before


def test_a_fork_is_refused_where_a_prediction_would_need_jaxs_threads(failures, monkeypatch):
    allocation.cpu()
    for name in "_locks", "_started_pools", "lost_pools":
        monkeypatch.setattr(threads, name, set())
    lock, failures[JaxFeature.CLIENT] = threads.Lock(), "it is gone"
    threads._before_fork()
    threads._in_child()
    assert threads.lost_pools == {"JAX", "polars"}  # their threads still have the names we know
    with pytest.raises(trustream.UsageError, match="forked after JAX"):
        lock.held()


def test_the_plain_sparse_product_and_its_gradient_have_the_same_bits(failures, monkeypatch):
    matrix = random_array((70, 50), density=0.06, format="csr", dtype=np.float32, rng=0)
    dense = np.random.default_rng(0).random((50, 9), np.float32)

    @jax.jit
    def both(matrix, dense):
        result, pull_back = jax.vjp(functools.partial(sparse.product, matrix), dense)
        return result, *pull_back(result)

    fast = both(sparse.sparse_matrix(matrix), dense)
    np.testing.assert_allclose(fast[1], matrix.T @ (matrix @ dense), rtol=1e-5)
    monkeypatch.delattr("jax.experimental.sparse.BCSR")
    plain = both(sparse.sparse_matrix(matrix), dense)
    assert list(failures) == [JaxFeature.SPARSE]
    assert [each.tolist() for each in plain] == [each.tolist() for each in fast]


def test_only_the_runtime_package_uses_internals_of_jax():
    """import-linter sees no further into another library than its top package."""
    internal = re.compile(
        r"jaxlib|jax(\.| import .*\b)(experimental|extend|interpreters|core|lib|_\w+(?<!_))\b"
        r"|unsafe_buffer_pointer|compiler_options|xla_|tf_XLA|PJRT_"
    )
    packages = [Path(package.__file__).parent for package in (trustream, trustream_core)]
    files = [file for package in packages for file in package.rglob("*.py")]
    assert {file.parent for file in files if internal.search(file.read_text())} == {
        packages[1] / "runtime"
    }
