import json
import re
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import yaml

from tests.deploy.image import ROOT, stages
from tests.deploy.stack import OURS, SERVICES, Container
from tests.support.deployment import Deployment, until
from tests.support.kafka import free_port
from tests.support.s3 import answers, installed

_WEED_PARTS = ("master", "volume", "filer")


def compose_config(*options):
    for command in (["docker", "compose"], ["docker-compose"]):
        asked = [*command, "version"]
        if shutil.which(command[0]) and not subprocess.run(asked, capture_output=True).returncode:
            asked = [*command, *options, "--profile", "s3", "config"]
            done = subprocess.run(asked, cwd=ROOT, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return yaml.safe_load(done.stdout)["services"]
    pytest.skip("needs Docker Compose, though no Docker engine")


def test_compose_accepts_the_file():
    assert compose_config().keys() == SERVICES.keys()


def test_the_s3_profile_gives_a_server_and_a_bucket_that_the_processes_can_use(site, tmp_path):
    services = compose_config("-f", "docker-compose.yml", "-f", "deploy/compose/s3.yml")
    users = [name for name in OURS if "data:/data" in OURS[name]["volumes"]]
    for name in users:
        assert services[name]["depends_on"].keys() == {"bucket", *OURS[name]["depends_on"]}
    port = str(free_port())

    def local(text):
        text = re.sub(r"0\.0\.0\.0|(?<=//)s3(?=:)", "127.0.0.1", text)
        return text.replace("8333", port).replace("=/data", f"={tmp_path}")

    def variables(name):
        given = services[name]["environment"].items()
        ours = {key: local(value) for key, value in given if re.match("AWS|RULECAST_STOR", key)}
        return {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"} | ours

    inner = [f"-{part}.port{kind}={free_port()}" for part in _WEED_PARTS for kind in ("", ".grpc")]
    command = [installed("weed", "seaweedfs"), *map(local, services["s3"]["command"]), *inner]
    command += [f"-s3.port.grpc={free_port()}"]
    site.services.append(server := Container(command, variables("s3"), tmp_path / "s3.log"))
    until(
        lambda: answers(port, urlsplit(services["s3"]["healthcheck"]["test"][-1]).path), site.logs
    )
    for _ in range(2):  # It runs at every start.
        command = [
            sys.executable,
            *services["bucket"]["entrypoint"][1:],
            *services["bucket"]["command"],
        ]
        subprocess.run(command, env=variables("bucket"), check=True)

    assert variables("archiver") == variables("trainer") == variables("topics")
    site.environment = variables("archiver")
    site.create_topics()
    assert site.run("doctor").stdout.count("can be listed and written") == 2, server.log
    refused = site.run("archive", "tidy", check=False, AWS_SECRET_ACCESS_KEY="another")
    assert "refuses the secret key" in refused.stderr


def test_images_are_pinned_and_ports_stay_on_loopback():
    images = [service["image"] for service in SERVICES.values() if "image" in service]
    images += [stage[0][1].split()[0] for stage in stages()]
    # SeaweedFS numbers its releases in two parts.
    assert all(re.search(r":v?\d+\.\d+\.\d+|/seaweedfs:\d+\.\d+$", image) for image in images)
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert [port.split(":")[0] for port in ports] == ["127.0.0.1"] * 4


def test_every_server_has_a_health_check():
    unchecked = {name for name, service in SERVICES.items() if "healthcheck" not in service}
    assert unchecked == {"topics", "traffic", "bucket"}


def test_grafana_has_no_account_and_visitors_only_look():
    settings = SERVICES["grafana"]["environment"]
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_grafana_is_pointed_at_the_dashboard_and_at_prometheus():
    def mounted(path):
        for source, target, *_ in (each.split(":") for each in SERVICES["grafana"]["volumes"]):
            if path.startswith(target):
                return ROOT / (source + path.removeprefix(target))
        raise AssertionError(f"nothing is mounted at {path}")

    def provisioned(kind):
        (file,) = mounted(f"/etc/grafana/provisioning/{kind}").iterdir()
        return yaml.safe_load(file.read_text())

    home = mounted(SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert json.loads(home.read_text())["title"] == "Rulecast"
    assert mounted(provisioned("dashboards")["providers"][0]["options"]["path"]) == home.parent
    port = SERVICES["prometheus"]["ports"][0].split(":")[-1]
    assert provisioned("datasources")["datasources"][0]["url"] == f"http://prometheus:{port}"


def test_a_real_kafka_serves_both_listeners_with_these_settings(new_broker, tmp_path):
    ports = {written: free_port() for written in ("19092", "9092", "29093")}

    def local(value):
        value = value.replace("/var/lib/kafka", str(tmp_path))
        return re.sub(r"[\w.]*:(\d+)", lambda found: f"127.0.0.1:{ports[found[1]]}", value)

    # This is how the Apache image turns variables into properties.
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): local(value)
        for name, value in SERVICES["kafka"]["environment"].items()
    }
    broker = new_broker(port=ports["9092"], properties=properties)
    written = "".join(f"{name}={value}\n" for name, value in properties.items())
    broker.log.with_name("server.properties").write_text(written)  # With none of the tests' own.
    inside = local(OURS["scorer"]["environment"]["RULECAST_BROKERS"])
    with broker, Deployment(inside, tmp_path) as site:
        site.create_topics().send([{"a": 1}] * 3)
        site.client["bootstrap.servers"] = broker.address
        assert len(site.read(site.topic)) == 3
        assert site.lag("scorer") == 3  # Groups work: their topic can be made on one broker.
