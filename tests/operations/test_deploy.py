"""The commands, variables, ports and paths in deploy/ fit the product and each other."""

import json
import re
import shlex
import tomllib
from pathlib import PurePosixPath

import pytest
import yaml
from typer.testing import CliRunner

from tests.service.rig.broker import ROOT
from trustream.cli import app
from trustream.service import supervisor

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def instruction(name):
    return re.findall(f"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


SERVICES = documents("compose.yaml")[0]["services"]
IMAGE_VARIABLES = dict(word.split("=") for word in shlex.split(instruction("ENV")))


@pytest.fixture
def started(monkeypatch):
    """The role and the service's settings with which a container would run."""

    def start(words, variables):
        runs = []
        monkeypatch.setattr(
            supervisor, "run", lambda role, plan: runs.append((role, plan.settings()))
        )
        ours = {k: v for k, v in (IMAGE_VARIABLES | variables).items() if "TRUSTREAM" in k}
        result = CliRunner().invoke(app, words, env=ours, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        ((role, settings),) = runs
        for name, value in ours.items():
            assert str(getattr(settings.service, name.partition("__")[2].lower())) == value
        return role, settings.service

    return start


def is_under(path, mounts):
    return any(PurePosixPath(path).is_relative_to(mount) for mount in mounts)


def test_the_image_is_not_root_and_its_build_gets_what_it_needs(started):
    assert int(instruction("USER").partition(":")[0]) > 0
    _, config = started(json.loads(instruction("CMD")), {})
    assert f":{config.metrics_port}/readyz" in instruction("HEALTHCHECK")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = re.search(r'"\.\[(.*)\]"', DOCKERFILE)[1].split(",")
    assert set(extras) <= project["project"]["optional-dependencies"].keys()
    needed = [project["project"]["readme"], *project["project"].get("license-files", [])]
    needed += project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    sent = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert all(is_under(path, sent) for path in needed)


def test_the_compose_file_connects_its_parts(started):
    ours = SERVICES["trustream"]
    role, config = started(ours["command"], ours["environment"])
    assert role == "all"
    mounts = [volume.split(":")[1] for volume in ours["volumes"]]
    assert is_under(config.state, mounts)
    assert is_under(config.http_token_file, mounts)
    assert f"> {config.http_token_file}" in SERVICES["token"]["command"][0]
    inside = {int(port.split(":")[2]) for port in ours["ports"]}
    assert inside == {config.metrics_port, int(config.http.split(":")[1])}

    listeners = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"://{config.bootstrap_servers}" in listeners
    assert SERVICES["feed"]["command"] == [config.bootstrap_servers]
    (job,) = documents("prometheus/prometheus.yml")[0]["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"trustream:{config.metrics_port}"]}]


def test_compose_publishes_on_loopback_and_mounts_what_exists():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        folders = [v.split(":")[0] for v in service.get("volumes", []) if v.startswith(".")]
        assert all((DEPLOY / folder).is_dir() for folder in folders)


@pytest.mark.parametrize("role", ["learner", "refresher", "server"])
def test_a_pod_runs_its_role_with_the_files_and_ports_that_it_is_given(role, started):
    pods = [documents(f"kubernetes/{n}.yaml")[0]["spec"]["template"]["spec"] for n in ("pod", role)]
    shared, own = (pod["containers"][0] for pod in pods)
    mounts = {m["name"]: m["mountPath"] for c in (shared, own) for m in c.get("volumeMounts", [])}
    assert mounts.keys() == {volume["name"] for pod in pods for volume in pod.get("volumes", [])}
    words = [word.replace(mounts["settings"], str(DEPLOY / "kubernetes")) for word in own["args"]]
    running, config = started(words, {})
    assert running == role
    for path in filter(None, (config.state, config.kafka_config, config.http_token_file)):
        assert is_under(path, mounts.values())
    ports = {p["name"]: p["containerPort"] for c in (shared, own) for p in c.get("ports", [])}
    assert ports["metrics"] == config.metrics_port
    assert config.http == (f"0.0.0.0:{ports['http']}" if role == "server" else None)
    assert bool(config.http_token_file) == (role == "server")
