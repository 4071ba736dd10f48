"""A real Prometheus on loopback, with the files of deploy/prometheus."""

import json
import shutil
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import pytest
import yaml

from tests.service.rig.broker import ROOT, free_port
from tests.service.rig.process import LOOPBACK
from tests.service.rig.waiting import wait_until

FILES = ROOT / "deploy/prometheus"


def program(name):
    return shutil.which(name) or pytest.skip(f"`{name}` is not on the PATH: install Prometheus")


def alert_rules():
    groups = yaml.safe_load((FILES / "alerts.yml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"] if "alert" in rule]


class Prometheus:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    def get(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}"
        with LOOPBACK.open(url, timeout=30) as response:
            return json.load(response)["data"]

    def values(self, query):
        return [float(series["value"][1]) for series in self.get("query", query=query)["result"]]

    def answers(self):
        with suppress(OSError):
            return self.values("vector(1)")


@contextmanager
def scraping(ports, folder):
    """Only the targets and the pace differ from what is shipped."""
    shutil.copytree(FILES, folder)
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    prometheus = Prometheus()
    command = [
        program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={prometheus.address}",
        "--log.level=warn",
    ]
    with subprocess.Popen(command) as process:
        try:
            wait_until(prometheus.answers, "Prometheus")
            yield prometheus
        finally:
            process.kill()
