"""Compiled programs on disk."""

import functools

import numpy as np
import pytest

from trustream import compilation
from trustream_core.runtime import programs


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
