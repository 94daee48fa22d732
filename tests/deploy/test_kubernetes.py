import json
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

from rulecast.cli.app import app
from rulecast_stream.config.loading import load_settings
from tests.deploy.image import ROOT, stages
from tests.deploy.stack import RULES

FOLDER = ROOT / "deploy" / "kubernetes"
LISTED = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
MANIFESTS = {name: yaml.safe_load((FOLDER / name).read_text()) for name in LISTED}
PODS = [each["spec"]["template"] for each in MANIFESTS.values() if each["kind"] == "Deployment"]
CONTAINERS = {each["name"]: (pod, each) for pod in PODS for each in pod["spec"]["containers"]}


def test_every_manifest_is_applied():
    assert {file.name for file in FOLDER.iterdir()} == {*LISTED, "kustomization.yaml"}
    assert CONTAINERS.keys() == {"scorer", "watcher", "archiver", "trainer"}


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_fits_the_kubernetes_schema(name):
    assert kubernetes_validate.validate(MANIFESTS[name], "1.35", strict=True).startswith("1.35")


def test_the_schema_check_notices_a_misspelt_key():
    manifest = MANIFESTS["scorer-deployment.yaml"]
    misspelt = manifest | {"spec": manifest["spec"] | {"replica": 2}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, "1.35", strict=True)


@pytest.mark.parametrize("role", CONTAINERS)
def test_a_container_is_probed_limited_and_given_valid_settings(role, tmp_path):
    pod, container = CONTAINERS[role]
    file = tmp_path / "rulecast.toml"
    file.write_text(MANIFESTS["settings-configmap.yaml"]["data"][file.name])
    settings = load_settings(file, {each["name"]: each["value"] for each in container["env"]})
    (port,) = container["ports"]
    assert (settings.metrics.host, settings.metrics.port) == ("0.0.0.0", port["containerPort"])
    assert container["args"] == ["run", role]
    assert role in get_command(app).commands["run"].commands
    assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": port["name"]}
    assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": port["name"]}
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    assert container["securityContext"]["readOnlyRootFilesystem"]
    user = pod["spec"]["securityContext"]
    assert dict(stages()[-1])["USER"] == f"{user['runAsUser']}:{user['runAsGroup']}"
    assert pod["spec"]["enableServiceLinks"] is False
    volumes = {each["name"] for each in pod["spec"]["volumes"]}
    assert {each["name"] for each in container["volumeMounts"]} == volumes


def test_prometheus_names_each_container_as_the_rules_expect(prometheus_tools, tmp_path):
    """With no cluster to discover them, the pods are listed with the labels that it would give."""
    folder = shutil.copytree(RULES, tmp_path / "prometheus")
    config = yaml.safe_load((folder / "kubernetes.yml").read_text())
    (job,) = config["scrape_configs"]
    name, value = job.pop("kubernetes_sd_configs")[0]["selectors"][0]["label"].split("=")
    job["static_configs"] = [
        {
            "targets": [f"127.0.0.1:{container['ports'][0]['containerPort']}"],
            "labels": {
                "__meta_kubernetes_namespace": "fraud",
                "__meta_kubernetes_pod_name": "a-pod",
                "__meta_kubernetes_pod_phase": "Running",
                "__meta_kubernetes_pod_container_name": role,
                "__meta_kubernetes_pod_container_port_name": container["ports"][0]["name"],
            },
        }
        for role, (pod, container) in CONTAINERS.items()
        if pod["metadata"]["labels"][name] == value
    ]
    (file := folder / "kubernetes.yml").write_text(yaml.safe_dump(config))
    command = ["promtool", "check", "service-discovery", "--timeout=2s", file, "rulecast"]
    targets = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    found = {(each["labels"]["namespace"], each["labels"]["job"]) for each in targets}
    assert found == {("fraud", f"rulecast-{role}") for role in CONTAINERS}
