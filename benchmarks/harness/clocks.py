"""What a call, a command or a running service costs in time and memory. Needs Linux."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.harness.tables import Figures

TRUSTREAM = sys.executable, "-m", "trustream"
Result = TypeVar("Result")

# A child's peak memory starts at its parent's, so this small process stands between the two.
GO_BETWEEN = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, used.ru_utime + used.ru_stime, used.ru_maxrss, output]))
"""


def time_call(work: Callable[..., Any], *arguments: Any, **options: Any) -> Figures:
    start, cpu = time.perf_counter(), time.process_time()
    work(*arguments, **options)
    return {"seconds": time.perf_counter() - start, "CPU seconds": time.process_time() - cpu}


def time_command(*command: Any) -> Figures:
    return _run(command)[0]


def self_timed(*command: Any) -> Figures:
    """The figures that a command prints as JSON, and its peak memory."""
    cost, output = _run(command)
    return json.loads(output) | {"peak MB": cost["peak MB"]}


def in_new_process(work: Callable[..., Result], *arguments: Any) -> Result:
    """So that nothing is compiled or allocated beforehand."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def with_rate(events: int, cost: Figures) -> Figures:
    return {"events/s": events / cost["seconds"], **cost}


class Daemon:
    """A command that runs until it is killed, with the processes that it starts."""

    def __init__(self, process: subprocess.Popen, log: Path) -> None:
        self._process, self._log = process, log

    def check(self) -> None:
        if self._process.poll() is not None:
            raise RuntimeError(f"{self._process.args} stopped:\n{self._log.read_text()}")

    def cost(self) -> Figures:
        """So far, summed over its processes."""
        ticks = peak = 0
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, KeyError):  # it ended meanwhile
                if os.getsid(int(folder.name)) == self._process.pid:
                    fields = (folder / "stat").read_text().rpartition(")")[2].split()
                    ticks += sum(map(int, fields[11:15]))  # its own, and its ended children's
                    peak += memory_bytes("VmHWM", folder.name)
        return {"CPU seconds": ticks / os.sysconf("SC_CLK_TCK"), "peak MB": peak / 1e6}


@contextmanager
def running(command: Sequence[Any], folder: Path) -> Iterator[Daemon]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=folder, start_new_session=True
        )
    try:
        yield Daemon(process, folder / "log")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def memory_bytes(field: str, process: str = "self") -> int:
    lines = Path("/proc", process, "status").read_text().splitlines()
    return 1024 * int(dict(line.split(":", 1) for line in lines)[field].split()[0])


def _run(command: Sequence[Any]) -> tuple[Figures, str]:
    words = [sys.executable, "-S", "-c", GO_BETWEEN, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{words[4:]} failed:\n{done.stderr}")
    seconds, cpu, kilobytes, output = json.loads(done.stdout)
    return {"seconds": seconds, "CPU seconds": cpu, "peak MB": kilobytes * 1024 / 1e6}, output
