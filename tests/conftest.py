"""What every test shares: seeded property tests, and the rule for missing prerequisites."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is installed, a skip would hide a test that no longer runs."""
    report = yield
    if report.skipped and os.environ.get("FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped although FORBID_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("BENCHMARK_DATA")
    if not folder:
        pytest.skip("BENCHMARK_DATA does not name the public data sets (see docs/benchmarks.md)")
    return Path(folder)
