"""A real Spark standalone cluster on loopback: one master and two worker processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyspark

from tests.support.deployment import until

LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_PUBLIC_DNS": "127.0.0.1"}
# A JVM that lives for a minute starts sooner without its optimizing compiler and verifier.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xverify:none"
HAS_JAVA = shutil.which("java") is not None


class Cluster:
    def __init__(self, folder, workers=2, **variables):
        self._folder, self._workers = Path(folder), workers
        self._variables = LOOPBACK | {"SPARK_DAEMON_JAVA_OPTS": QUICK_JVM} | variables
        self._port, self._web_port = _free_port(), _free_port()
        self._stack = ExitStack()
        self.address = f"spark://127.0.0.1:{self._port}"
        self.properties = {
            "spark.master": self.address,
            "spark.driver.host": "127.0.0.1",
            "spark.executor.memory": "512m",
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.executor.syncLogLevel.enabled": "false",
            "spark.local.dir": str(self._folder),
        }

    def state(self):
        """The master's own account of its workers and applications."""
        address = f"http://127.0.0.1:{self._web_port}/json/"
        with suppress(OSError, ValueError), build_opener(ProxyHandler({})).open(address) as answer:
            return json.load(answer)
        return {}

    def tasks_by_worker(self):
        """How many tasks each worker's executors finished, by their own logs."""
        folders = (self._folder / f"work-{number}" for number in range(self._workers))
        logs = ([log.read_text() for log in folder.rglob("stderr")] for folder in folders)
        return [sum(log.count("Finished task") for log in of_worker) for of_worker in logs]

    def __enter__(self):
        with ExitStack() as stack:
            ports = ["--port", self._port, "--webui-port", self._web_port]
            rest = "-Dspark.master.rest.enabled=false"
            self._start(stack, "master", "master.Master", *ports, SPARK_MASTER_OPTS=rest)
            until(self.state, "the Spark master")
            for number in range(self._workers):
                sizes = ["--cores", 1, "--memory", "1g", "--webui-port", _free_port()]
                folder = ["--work-dir", self._folder / f"work-{number}"]
                self._start(
                    stack, f"worker-{number}", "worker.Worker", *sizes, *folder, self.address
                )
            until(lambda: self.state().get("aliveworkers") == self._workers, "the Spark workers")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, stack, name, role, *arguments, **variables):
        home = Path(pyspark.__file__).parent
        command = [
            home / "bin/spark-class",
            f"org.apache.spark.deploy.{role}",
            "--host",
            "127.0.0.1",
        ]
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, [*command, *arguments])),
                env=os.environ | {"SPARK_HOME": str(home)} | self._variables | variables,
                cwd=self._folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        stack.callback(process.wait)
        stack.callback(os.killpg, process.pid, signal.SIGKILL)  # With its executors.


def _free_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]
