import re
import subprocess

import pytest
import yaml

from tests.deploy.image import ROOT
from tests.deploy.stack import RULES, rules_in

ALERTS = rules_in("alerts.yml")


@pytest.mark.parametrize(
    "arguments", ["check config --lint-fatal prometheus.yml", "test rules alerts.test.yml"]
)
def test_promtool_passes(prometheus_tools, arguments):
    command = ["promtool", *arguments.split()]
    done = subprocess.run(command, cwd=RULES, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_has_a_firing_and_a_quiet_case():
    cases = yaml.safe_load((RULES / "alerts.test.yml").read_text())["tests"]
    assert {case["name"].split()[0] for case in cases} == ALERTS.keys()
    for case in cases:
        if moments := case.get("alert_rule_test"):
            assert {bool(each["exp_alerts"]) for each in moments} == {True, False}
        else:
            (check,) = case["promql_expr_test"]
            assert f'alertname="{case["name"].split()[0]}", alertstate="firing"' in check["expr"]
            assert [each["labels"] for each in check["exp_samples"]] == ['{namespace="ill"}']
            assert any('namespace="well"' in each["series"] for each in case["input_series"])


def test_each_alert_has_a_runbook_section_that_gives_its_severity_and_wait():
    page = (ROOT / "docs" / "runbook.md").read_text()
    sections = re.findall(r"^## (Rulecast\w+)\n\n(\w+), after (\w+)\.", page, re.MULTILINE)
    assert sections == [
        (name, rule["labels"]["severity"].capitalize(), rule["for"])
        for name, rule in ALERTS.items()
    ]
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
