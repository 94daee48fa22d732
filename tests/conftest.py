import gc
import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

# Before Numba is imported. Checked kernels get a cache of their own, so users never run them.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / ".cache" / "checked-kernels")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
gc.set_threshold(50_000)  # As the services do.

import pytest
from hypothesis import HealthCheck, settings

from tests.support.deployment import Deployment
from tests.support.kafka import Broker, Unavailable, any_broker
from tests.support.launch import fork
from tests.support.s3 import bucket, s3  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would be skipped.")


def pytest_xdist_setupnodes(config):
    """The workers share one broker, since even an idle one takes CPU."""
    with suppress(Unavailable):  # Each test that needs it then says why it is skipped.
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ["TEST_KAFKA_BROKERS"] = stack.enter_context(any_broker())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _without_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _without_skip((yield), collector.config)


def _without_skip(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def new_broker(tmp_path_factory):
    """Makes a broker of a test's own, to stop or to secure."""

    def make(**options):
        try:
            return Broker(tmp_path_factory.mktemp("kafka"), **options)
        except Unavailable as error:
            pytest.skip(str(error))

    return make


@pytest.fixture(scope="session")
def kafka():
    """The address of a real Kafka."""
    try:
        with any_broker() as address:
            yield address
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture
def site(kafka, tmp_path):
    """Rulecast on real Kafka, with a name and topics of its own. None of them exists yet."""
    with Deployment(kafka, tmp_path, fork) as deployment:
        yield deployment


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
