"""The services of docker-compose.yml as local processes, with a Prometheus that scrapes them."""

import json
import shutil
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid

import yaml

from tests.deploy.image import ROOT
from tests.support.deployment import Service, until
from tests.support.kafka import free_port

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
OURS = {
    name: service
    for name, service in SERVICES.items()
    if "build" in service and "profiles" not in service
}
RULES = ROOT / "deploy" / "prometheus"


def rules_in(file):
    groups = yaml.safe_load((RULES / file).read_text())["groups"]
    return {
        rule.get("alert") or rule["record"]: rule for group in groups for rule in group["rules"]
    }


class Container(Service):
    def __init__(self, command, environment, log_file):
        self.log_file = log_file
        with log_file.open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)


class Stack:
    """Only addresses and topic names differ from the file's, and whatever `variables` set."""

    def __init__(self, image, site, **variables):
        self._image, self._site = image, site
        self.ports = {name: free_port() for name in OURS}
        self.running = {}
        self._variables = variables | {
            "RULECAST_NAME": site.name,
            "RULECAST_BROKERS": site.client["bootstrap.servers"],
            "RULECAST_TOPICS": site.topic,
            "RULECAST_ANOMALIES_TOPIC": site.anomalies_topic,
            "RULECAST_METRICS__HOST": "127.0.0.1",
        }

    def up(self):
        for name, service in OURS.items():
            for needed in service["depends_on"].keys() & OURS.keys():
                assert self.running[needed].process.wait(120) == 0, self.running[needed].log
            self.start(name)

    def start(self, name, **variables):
        command = [*self._container(name), *self._image.entrypoint, *OURS[name]["command"]]
        log_file = self._site.folder / f"{name}-{uuid.uuid4().hex[:6]}.log"
        self.running[name] = Container(command, self._environment(name) | variables, log_file)
        self._site.services.append(self.running[name])

    def execute(self, name, *command):
        """As `docker compose exec` does."""
        command, environment = [*self._container(name), *command], self._environment(name)
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    def volume(self, name):
        (folder := self._site.folder / name).mkdir(exist_ok=True)
        return folder

    def _environment(self, name):
        port = {"RULECAST_METRICS__PORT": str(self.ports[name])}
        return self._image.environment | OURS[name]["environment"] | self._variables | port

    def _container(self, name):
        assert OURS[name]["read_only"]
        mounts = [word for folder in OURS[name]["tmpfs"] for word in ("--tmpfs", folder)]
        for volume in OURS[name]["volumes"]:
            if isinstance(volume, dict):
                mounts += ["--ro-bind", ROOT / volume["source"], volume["target"]]
            else:
                source, target = volume.split(":")
                mounts += ["--bind", self.volume(source), target]
        return self._image.command(*mounts)


class Prometheus:
    """With the Compose configuration, but for its targets' addresses and one-second intervals."""

    def __init__(self, stack, site):
        folder = shutil.copytree(RULES, site.folder / "prometheus")
        config = yaml.safe_load((folder / "prometheus.yml").read_text())
        config["global"] = dict.fromkeys(config["global"], "1s")
        for job in config["scrape_configs"]:
            service, port = job["static_configs"][0]["targets"][0].split(":")
            assert OURS[service]["environment"]["RULECAST_METRICS__PORT"] == port
            job["static_configs"][0]["targets"] = [f"127.0.0.1:{stack.ports[service]}"]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self._address = f"127.0.0.1:{free_port()}"
        options = [
            option.replace("=/etc/prometheus", f"={folder}").replace("=/prom", f"={folder}/prom")
            for option in SERVICES["prometheus"]["command"]
        ]
        command = ["prometheus", *options, f"--web.listen-address={self._address}"]
        server = Container(command, site.environment, folder / "prometheus.log")
        site.services.append(server)
        server.wait_for("ready to receive web requests")
        self._logs, self.started = site.logs, int(time.time())

    def ask(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(url, timeout=30) as answer:
                return json.load(answer)["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def now(self, query, **parameters):
        """Pairs of labels and a value."""
        found = self.ask("query", query=query, **parameters)["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]

    def ever(self, query):
        """Pairs of labels and every number that the query gave for them since the start."""
        span = {"start": self.started, "end": time.time(), "step": 1}
        found = self.ask("query_range", query=query, **span)["result"]
        pairs = [
            (each["metric"], [float(value) for _, value in each["values"] if value != "NaN"])
            for each in found
        ]
        return [(labels, values) for labels, values in pairs if values]

    def wait_for(self, query):
        return until(lambda: self.now(query), lambda: f"{query}\n{self._logs()}", 240, pause=0.5)
