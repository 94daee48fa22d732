import pytest

from rulecast_trainer.features.roles.choice import EVENT_RULE_ROLES, find_roles
from tests.support.training_data import columns_of, observe

ROWS = range(400)
PATHS = [f"/books/{row}" for row in ROWS]
QUERIES = [f"page={row}" for row in ROWS]
TARGETS = [f"{path}?{query}" for path, query in zip(PATHS, QUERIES, strict=True)]
LINKS = [f"https://example.com{path}" for path in PATHS]
CLIENTS = [f"203.0.113.{row % 200}" for row in ROWS]
SERVERS = [f"10.0.0.{row % 3}" for row in ROWS]
BROWSERS = ["Mozilla/5.0 (X11) Firefox/120.0"] * len(ROWS)


@pytest.mark.parametrize(
    ("fields", "roles"),
    [
        ({"a": CLIENTS, "b": PATHS, "c": BROWSERS}, {"client": "a", "url": "b", "agent": "c"}),
        ({"uri": PATHS, "request_uri": TARGETS, "args": QUERIES}, {"url": "request_uri"}),
        ({"url.path": PATHS, "url.query": QUERIES}, {"url": "url.path", "query": "url.query"}),
        ({"referer": LINKS, "httpRequest.requestUrl": LINKS}, {"url": "httpRequest.requestUrl"}),
        ({"url.full": LINKS, "log.file.path": PATHS}, {"url": "url.full"}),
        ({"repo.url": LINKS, "pull_request.url": LINKS[:100] + [None] * 300}, {}),
        ({"x_forwarded_for": CLIENTS, "remote_addr": SERVERS}, {"client": "remote_addr"}),
        ({"upstream_addr": SERVERS, "via": SERVERS, "address": ["192.0.2.1"] * 400}, {}),
        (
            {"agent.name": ["filebeat"] * 400, "userAgent": ["okhttp/4.9"] * 400},
            {"agent": "userAgent"},
        ),
    ],
)
def test_roles_are_found_by_values_and_names(fields, roles):
    samples = observe(columns_of(**fields)).values()
    assert find_roles(samples, only=EVENT_RULE_ROLES).to_dict() == roles
