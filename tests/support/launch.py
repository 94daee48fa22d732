"""Starting `rulecast`: anew, or 2 s sooner as a fork of a process that has imported it."""

import multiprocessing
import os
import signal
import subprocess
import sys

RULECAST = [sys.executable, "-m", "rulecast"]
_READ_AT_IMPORT = ("PYTHON", "NUMBA_", "LD_")
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["tests.support.preloaded"])


def spawn(arguments, folder, environment, stdout, stderr):
    """A new interpreter, as a user starts it. Its output is added to these two files."""
    with stdout.open("a") as out, stderr.open("a") as err:
        command = [*RULECAST, *arguments]
        return subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=err)


def fork(arguments, folder, environment, stdout, stderr):
    """Like `spawn`, which it leaves the work to if the environment would change the imports."""
    changed = (name for name, _ in environment.items() ^ os.environ.items())
    start = spawn if any(name.startswith(_READ_AT_IMPORT) for name in changed) else _Fork
    return start(arguments, folder, environment, stdout, stderr)


class _Fork:
    """It has the methods of `Popen` that the tests use."""

    def __init__(self, *job):
        self._process = _SERVER.Process(target=_run, args=job)
        self._process.start()
        self.pid, self.args = self._process.pid, job[0]

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, folder, environment, stdout, stderr):
    from rulecast.cli.app import main

    for number, file in ((1, stdout), (2, stderr)):
        with file.open("a") as opened:
            os.dup2(opened.fileno(), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["rulecast", *arguments]
    sys.path.insert(0, str(folder))  # As `python -m` does.
    main()
