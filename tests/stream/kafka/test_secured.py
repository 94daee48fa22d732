"""TLS and each SASL mechanism, against a real broker that demands them."""

import json
import subprocess

import pytest

from rulecast.demo.traffic import Shop
from tests.support.deployment import Deployment, above
from tests.support.kafka import free_port
from tests.support.launch import fork

PASSWORD = "correct-horse-battery"
LOGIN = "org.apache.kafka.common.security"

TOKEN_HOOK = """
import base64, json, time

def token(_):
    now = time.time()
    parts = {"alg": "none"}, {"sub": "ada", "iat": now, "exp": now + 600}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return ".".join(part.rstrip("=") for part in encoded) + ".", now + 600
"""


@pytest.fixture(scope="module")
def secured(new_broker, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    key, certificate, both = folder / "key.pem", folder / "certificate.pem", folder / "both.pem"
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", *subject]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    modules = {
        "scram-sha-512": "scram.ScramLoginModule required",
        "plain": f'plain.PlainLoginModule required user_ada="{PASSWORD}"',
        "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker"',
    }
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "sasl.enabled.mechanisms": ",".join(modules).upper(),
    } | {
        f"listener.name.secure.{name}.sasl.jaas.config": f"{LOGIN}.{module};"
        for name, module in modules.items()
    }
    users = [f"SCRAM-SHA-512=[name=ada,password={PASSWORD}]"]
    with new_broker(properties=properties, secure_port=port, users=users) as broker:
        yield broker.address, f"127.0.0.1:{port}", str(certificate)


@pytest.fixture
def site(secured, tmp_path):
    """The test's own clients use the plain listener, and Rulecast only the secured one."""
    plain, secure, certificate = secured
    (tmp_path / "password").write_text(PASSWORD + "\n")
    login = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": certificate,
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": "ada",
        "sasl.password": f"${{file:{tmp_path / 'password'}}}",
    }
    with Deployment(plain, tmp_path, fork, kafka=login) as deployment:
        deployment.configure(brokers=[secure])
        yield deployment


def test_every_client_logs_in_and_no_password_is_ever_shown(site):
    site.configure(models={"default": {"alert_rate": 0.01, "form": "dnf"}})
    shop = Shop(0)
    events = site.folder / "events.jsonl"
    events.write_text("\n".join(map(json.dumps, (shop.request() for _ in range(1000)))))
    scorer, archiver = site.start("scorer"), site.start("archiver")
    scorer.joined()
    results = [site.run("replay", events)]
    site.drain("archiver")
    results.append(site.run("run", "trainer", "--once"))
    site.drain("scorer")
    assert 3 <= len(site.anomalies()) <= 30
    results.append(site.run("doctor"))
    assert "accepts the credentials" in results[-1].stdout

    wrong = {"RULECAST_KAFKA__SASL_PASSWORD": PASSWORD + "-staple", "RULECAST_BROKER_TIMEOUT": "4s"}
    results.append(site.run("doctor", check=False, **wrong))
    assert results[-1].returncode == 1
    assert "Fix: check sasl.mechanism" in results[-1].stdout
    untrusted = {"RULECAST_KAFKA__SSL_CA_LOCATION": "probe", "RULECAST_BROKER_TIMEOUT": "4s"}
    assert "Fix: set ssl.ca.location" in site.run("doctor", check=False, **untrusted).stdout

    outputs = [done.stdout + done.stderr for done in results]
    outputs += [each.log + each.get("/metrics")[1] for each in (scorer, archiver)]
    stored = (file for file in site.settings.versions_folder.rglob("*") if file.is_file())
    outputs += [file.read_text(errors="replace") for file in stored]
    assert PASSWORD not in "".join(outputs)

    for service in (scorer, archiver):
        service.stop()
    (site.folder / "hook.py").write_text(TOKEN_HOOK)
    site.environment |= {"PYTHONPATH": str(site.folder), "THE_PASSWORD": PASSWORD}
    plain = {"sasl.mechanism": "PLAIN", "sasl.password": "${env:THE_PASSWORD}"}
    site.configure(kafka=site.written["kafka"] | plain)
    site.publish(above("ms", 900, version="by-hand"))

    bearer = {"sasl.mechanism": "OAUTHBEARER"}
    site.configure(kafka=site.written["kafka"] | bearer, oauth_hook="hook:token")
    site.send([{"ms": 901}])
    site.start("scorer")
    site.drain("scorer")
    assert [each["version"] for each in site.anomalies()].count("by-hand") == 1
