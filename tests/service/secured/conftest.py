"""One secured broker for the service and its consumers."""

import pytest

from tests.service.rig.secured import secured_broker


@pytest.fixture(scope="package")
def operator(java, tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("secured")) as started:
        yield started
