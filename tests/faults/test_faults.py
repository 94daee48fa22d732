"""One test for each fault: no event is lost, and no anomaly gets a second id."""

import signal
import sys
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.faults.injector import FAULTS, FaultInjector
from tests.support.deployment import Deployment, until
from tests.support.launch import fork


class SharedDeployment:
    """A broker and services are slow to start, so they serve test after test until one fails."""

    def __init__(self, new_broker, new_folder):
        self._new_broker, self._new_folder = new_broker, new_folder
        self._stack, self._injector = ExitStack(), None

    @contextmanager
    def injector(self):
        try:
            if self._injector is None:
                broker = self._stack.enter_context(self._new_broker())
                site = Deployment(broker.address, self._new_folder("faults"), fork)
                self._stack.callback(site.kill_services)
                self._injector = FaultInjector(site, broker, events_per_fault=3000)
            yield self._injector
        except BaseException:
            self.close()  # Or the damage would fail the tests of other faults too.
            raise

    def close(self):
        self._injector = None
        self._stack.close()


@pytest.fixture(scope="module")
def shared(new_broker, tmp_path_factory):
    with closing(SharedDeployment(new_broker, tmp_path_factory.mktemp)) as deployment:
        yield deployment


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.replace(" ", "-"))
def test_nothing_is_lost(shared, fault):
    with shared.injector() as injector:
        injector.inject(fault)
        print(injector.audit())


def test_nothing_is_lost_when_a_fault_meets_the_backlog_of_another(shared):
    with shared.injector() as injector:
        for fault in ("kill scorer", "broker_restart kill", "kill archiver"):
            injector.inject(fault)
        print(injector.audit())


def test_a_second_signal_ends_a_scorer_whose_broker_hangs_and_nothing_is_lost(shared):
    with shared.injector() as injector:
        scorer = injector.running["scorer"].joined().process
        injector.send()
        injector.broker.process.send_signal(signal.SIGSTOP)
        until(lambda: scorer.terminate() or scorer.poll() is not None, seconds=20, pause=0.2)
        injector.broker.process.send_signal(signal.SIGCONT)
        assert scorer.returncode == 128 + signal.SIGTERM
        injector.running["scorer"] = injector.site.start("scorer").joined()
        print(injector.audit())
