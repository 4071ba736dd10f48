"""One broker for all tests, each of which has topics of its own."""

import shutil
from contextlib import ExitStack

import pytest

from tests.service.rig.broker import QUICK_ELECTIONS, Broker
from tests.service.rig.deployment import Deployment

collect_ignore = ["rig"]  # importing the launcher, as a search for doctests would, sets its traps


@pytest.fixture(scope="session")
def java():
    for program in ("java", "mvn"):
        if not shutil.which(program):
            pytest.skip(f"a real Kafka needs `{program}` on the PATH")


@pytest.fixture(scope="session")
def broker(java, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka"), QUICK_ELECTIONS) as started:
        yield started


@pytest.fixture
def deploy(broker, tmp_path):
    """Makes services. Their logs are shown if the test fails."""
    made = []
    with ExitStack() as stack:

        def make(partitions=8, on=broker):
            made.append(Deployment(on.address, tmp_path / str(len(made)), partitions))
            return stack.enter_context(made[-1])

        yield make
    for process in (process for service in made for process in service.processes):
        print(f"--- process {process.pid}\n{process.log}")


@pytest.fixture
def service(deploy):
    return deploy()
