"""Compiled programs on disk."""

import functools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from trustream import compilation
from trustream_core.runtime import programs
from trustream_core.runtime.allocation import on_cpu
from trustream_core.runtime.fallbacks import JaxFeature


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Calls a program as a new process would, and tells whether it had to be traced."""
    monkeypatch.setattr(programs, "cache", functools.partial(compilation.kept, tmp_path))

    def is_traced(factor=2, length=3):
        traces = []

        def scale(factor, numbers):
            traces.append(factor)
            return factor * numbers

        result = programs.Program(scale, static=1)(factor, np.ones(length, np.float32))
        assert result.tolist() == [factor] * length
        return bool(traces)

    return is_traced


def test_a_program_is_traced_once_for_its_settings_and_shapes(new_process):
    assert [new_process(), new_process(factor=3), new_process(length=4)] == [True] * 3
    assert [new_process(), new_process(factor=3), new_process(length=4)] == [False] * 3


def test_another_build_does_not_take_it(new_process, monkeypatch):
    new_process()
    monkeypatch.setattr(compilation, "_build", lambda: b"another source or CPU")
    assert new_process()


@pytest.mark.parametrize("kept", [0, 64, 1000])
def test_a_file_that_was_cut_short_is_replaced(new_process, tmp_path, kept):
    new_process()
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    assert [new_process(), new_process()] == [True, False]


@pytest.mark.parametrize(
    "missing",
    [
        "jax.experimental.serialize_executable.serialize",
        "jax.experimental.serialize_executable.deserialize_and_load",
        "jaxlib.version.__version__",
    ],
)
def test_a_jax_that_cannot_store_programs_compiles_them(
    new_process, failures, monkeypatch, missing
):
    monkeypatch.setattr(compilation, "_build", compilation._build.__wrapped__)
    monkeypatch.delattr(missing)
    assert [new_process(), new_process()] == [True, True]
    assert list(failures) == [JaxFeature.SERIALIZATION]


def test_a_slow_kernel_is_not_kept(new_process, failures, monkeypatch, tmp_path):
    monkeypatch.setattr(programs, "SMALL_CALL", {"a_mark_that_xla_ignores": "true"})
    programs.Kernel(lambda numbers: numbers + 1, static=0)(on_cpu(np.ones(3, np.float32)))
    assert (list(failures), list(tmp_path.iterdir())) == ([JaxFeature.SINGLE_KERNEL], [])


def test_the_files_used_longest_ago_are_evicted(tmp_path, monkeypatch):
    monkeypatch.setattr(compilation, "CACHE_BYTES", 300)
    written_and_read = {"a.program": (1, 9), "b.program": (2, 2), "c-cache": (8, 3)}
    written_and_read |= {"d-cache": (4, 4), "e-cache": (5, 5)}
    for name, (written, read) in written_and_read.items():
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (read, written))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compilation.evict, [tmp_path] * 4))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.program", "c-cache", "e-cache"]


def test_a_command_evicts_and_leaves_one_file_for_a_program(tmp_path):
    (folder := tmp_path / "trustream" / "jax").mkdir(parents=True)
    with (folder / "old-cache").open("wb") as old:
        old.truncate(compilation.CACHE_BYTES + 1)
    command = """
import numpy, trustream.compilation, trustream_core.runtime.programs as programs
trustream.compilation.use_cache()
programs.Program(lambda numbers: numbers + 1, static=0)(numpy.ones(3, "float32"))
"""
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": ""}
    subprocess.run([sys.executable, "-c", command], env=environment, check=True)
    assert [file.suffix for file in folder.iterdir()] == [".program"]
