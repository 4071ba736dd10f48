"""One `trustream run`."""

import math
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from tests.service.rig.broker import ROOT, free_port
from tests.service.rig.waiting import PATIENCE, wait_until

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Process:
    def __init__(self, folder, options, traps, module="tests.service.rig.launcher", sabotage=""):
        folder.mkdir(parents=True)
        self._folder, self.port = folder, free_port()
        for point, action in traps.items():
            self.arm(point, action)
        command = [sys.executable, "-m", module, "run", f"--metrics-port={self.port}", *options]
        variables = os.environ | {"TRAPS": str(folder), "SABOTAGE": sabotage}
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=ROOT, env=variables, start_new_session=True
            )
        self.pid, self._killed = self._process.pid, False

    @property
    def log(self):
        return (self._folder / "log").read_text()

    @property
    def is_running(self):
        return self._process.poll() is None

    def arm(self, point, action="SIGKILL"):
        (self._folder / f"{point}.sprung").unlink(missing_ok=True)
        (self._folder / "arming").write_text(action)
        (self._folder / "arming").rename(self._folder / point)

    def has_reached(self, point):
        return (self._folder / f"{point}.sprung").exists()

    def wait_at(self, point):
        wait_until(lambda: self.has_reached(point), f"the point {point}")

    def release(self, point):
        (self._folder / f"{point}.sprung").unlink()

    def signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        """With its children, as when a machine fails."""
        if not self._killed:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self._killed = True
        self._process.wait()

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.exit_status() == 0, self.log

    def exit_status(self):
        return self._process.wait(PATIENCE)

    def refusal(self):
        """The message with which it stops by itself."""
        assert self.exit_status() in (1, 2), self.log
        assert "Traceback" not in self.log
        return self.log.partition("Stopping: ")[2]

    def get(self, path):
        """The status and the body, or None and nothing while it does not answer."""
        try:
            with LOOPBACK.open(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in family.samples:
                if sample.name.removeprefix("trustream_") == name and sample.labels == labels:
                    return sample.value
        return math.nan

    def wait_for(self, name, least=1, **labels):
        self._wait(lambda: self.metric(name, **labels) >= least, f"{name}{labels} to be {least}")
        return self

    def ready(self):
        self._wait(lambda: self.get("/readyz")[0] == 200, "readiness")
        return self

    def leading(self):
        return self.wait_for("leader")

    def _wait(self, condition, what):
        with suppress(TimeoutError):
            wait_until(lambda: not self.is_running or condition(), what)
            if self.is_running:
                return
        raise RuntimeError(f"no {what}:\n{self.log}")
