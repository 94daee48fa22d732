"""Real Apache Kafka in KRaft mode, from Maven's jars: one node, or three.

`python -m tests.support.kafka` runs one on 127.0.0.1:9092 in the foreground.
"""

import base64
import fcntl
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"

ROLES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROL",
    "inter.broker.listener.name": "PLAIN",
    "listener.security.protocol.map": "PLAIN:PLAINTEXT,CONTROL:PLAINTEXT,SECURE:SASL_SSL",
}
ONE_REPLICA = {
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}
# Small, and with timers short enough for tests.
QUICK = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "log.initial.task.delay.ms": 100,
    "log.index.size.max.bytes": 1 << 20,
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
}


class Unavailable(Exception):
    """No real broker can be had here."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def jars():
    if not shutil.which("java"):
        raise Unavailable("real Kafka needs Java 17 or later, and there is no `java`")
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            if not shutil.which("mvn"):
                raise Unavailable("Kafka's jars come from Maven, and there is no `mvn`")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
            done = subprocess.run(
                ["mvn", "-q", "-B", "-f", POM, *goal], capture_output=True, text=True
            )
            if done.returncode:
                raise Unavailable(f"Maven could not fetch Kafka's jars: {done.stdout[:300]}")
            (folder / "complete").touch()
    return folder


def new_cluster_id():
    return base64.urlsafe_b64encode(b"K" + uuid.uuid4().bytes[1:]).decode().rstrip("=")


class Broker:
    """Topics are created automatically, as in a default Kafka, so that an accident would show.

    A node of a larger cluster is given its `number`, and the `cluster_id` and the `controllers`'
    ports that all share. `plugin` is a Java source file for its class path.
    """

    def __init__(
        self,
        folder,
        port=None,
        properties=None,
        *,
        secure_port=None,
        users=(),
        number=1,
        cluster_id=None,
        controllers=None,
        plugin=None,
    ):
        self.number = number
        self.address = f"127.0.0.1:{port or free_port()}"
        self.log, self.data = Path(folder) / "kafka.log", Path(folder) / "data"
        self.process = None
        self._file = Path(folder) / "server.properties"
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-Xverify:none", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        self._java += ["-cp", f"{jars()}/*{os.pathsep}{folder}"]
        if plugin:
            subprocess.run(["javac", "-cp", f"{jars()}/*", "-d", folder, plugin], check=True)
        voters = controllers or {number: free_port()}
        listeners = f"PLAIN://{self.address}"
        listeners += f",SECURE://127.0.0.1:{secure_port}" if secure_port else ""
        own = {
            "node.id": number,
            "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{at}" for n, at in voters.items()),
            "listeners": listeners,
            "advertised.listeners": listeners,
            "log.dirs": self.data,
        }
        if number in voters:
            own["listeners"] += f",CONTROL://127.0.0.1:{voters[number]}"
        else:
            own["process.roles"] = "broker"
        settings = ROLES | ({} if controllers else ONE_REPLICA | QUICK) | own | (properties or {})
        self._file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command = ["kafka.tools.StorageTool", "format", "-c", self._file]
        command += ["-t", cluster_id or new_cluster_id()]
        command += [word for user in users for word in ("--add-scram", user)]
        done = subprocess.run([*self._java, *command], capture_output=True, text=True)
        if "UnsupportedClassVersionError" in done.stderr:
            raise Unavailable("real Kafka needs Java 17 or later, and `java` is older")
        if done.returncode:
            raise RuntimeError(f"cannot format Kafka's storage: {done.stdout}{done.stderr}")

    def start(self):
        with self.log.open("a") as log:
            command = [*self._java, "kafka.Kafka", self._file]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        quiet = {"log_level": 0, "reconnect.backoff.max.ms": 200}
        admin = AdminClient({"bootstrap.servers": self.address} | quiet)
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                listed = admin.list_topics(timeout=1).brokers
                if self.number in listed and self.process.poll() is None:
                    return self
            except KafkaException:
                continue
            time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-3000:]}")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class ThreeBrokers:
    """Kafka's defaults, but for `properties`. The first `controllers` nodes are the quorum too."""

    def __init__(self, folder, properties=None, controllers=3):
        shared = {
            "cluster_id": new_cluster_id(),
            "controllers": {number: free_port() for number in range(1, controllers + 1)},
        }

        def make(number):
            (own := Path(folder) / f"broker-{number}").mkdir()
            return Broker(own, None, properties, number=number, **shared)

        with ThreadPoolExecutor(3) as pool:
            self.nodes = {each.number: each for each in pool.map(make, (1, 2, 3))}
        self.address = ",".join(each.address for each in self.nodes.values())

    def start(self, *numbers):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(Broker.start, (self.nodes[each] for each in numbers or self.nodes)))
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            node.kill()


@contextmanager
def any_broker():
    """The address in TEST_KAFKA_BROKERS, or else that of a broker started for this block."""
    if existing := os.environ.get("TEST_KAFKA_BROKERS"):
        yield existing
    else:
        with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
            yield broker.address


def main(port=9092):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            sys.exit(f"something already listens on 127.0.0.1:{port}")
    try:
        with tempfile.TemporaryDirectory() as folder, Broker(folder, port) as broker:
            print(f"Kafka is at {broker.address}. Ctrl-C stops it and drops its data.", flush=True)
            broker.process.wait()
            sys.exit(f"Kafka ended:\n{broker.log.read_text()[-3000:]}")
    except Unavailable as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
