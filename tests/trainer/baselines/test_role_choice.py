import pytest

from rulecast_stream.config.roles import Roles
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidSettings
from rulecast_trainer.baselines.role_choice import choose_roles
from tests.support import log_shapes as shapes
from tests.support.log_shapes import as_columns, visits

EXPECTED = {
    shapes.nginx: """time=time_iso8601 client=remote_addr account=remote_user url=request
        status=status latency=request_time size=body_bytes_sent agent=http_user_agent
        card=card_fingerprint""",
    shapes.apache: "time=timestamp client=host url=request status=response size=bytes agent=agent",
    shapes.envoy: """time=start_time client=downstream_remote_address forwarded=x_forwarded_for
        url=path status=response_code latency=duration size=bytes_sent agent=user_agent""",
    shapes.caddy: """time=ts client=request.remote_ip url=request.uri status=status
        latency=duration size=size""",
    shapes.traefik: """time=StartUTC client=ClientHost account=ClientUsername url=RequestPath
        status=DownstreamStatus latency=Duration size=DownstreamContentSize
        agent=request_User-Agent""",
    shapes.alb: """time=time client=client:port url=request status=elb_status_code
        latency=target_processing_time size=sent_bytes agent=user_agent""",
    shapes.cloudflare: """time=EdgeStartTimestamp client=ClientIP url=ClientRequestURI
        status=EdgeResponseStatus latency=EdgeTimeToFirstByteMs size=EdgeResponseBytes
        country=ClientCountry agent=ClientRequestUserAgent""",
    shapes.ecs: """time=@timestamp client=source.ip account=user.name url=url.path query=url.query
        status=http.response.status_code outcome=event.outcome latency=event.duration
        size=http.response.body.bytes country=source.geo.country_iso_code
        agent=user_agent.original""",
    shapes.open_telemetry: """time=timeUnixNano client=attributes.client.address
        account=attributes.enduser.id url=attributes.url.path latency=durationMs
        status=attributes.http.response.status_code size=attributes.http.response.body.size
        agent=attributes.user_agent.original""",
    shapes.cloudtrail: """time=eventTime client=sourceIPAddress account=userIdentity.arn
        target=eventName outcome=errorCode agent=userAgent""",
    shapes.sign_ins: """time=at client=ipAddress account=username outcome=success
        country=geo.countryCode""",
    shapes.payments: """time=created client=customer.ip account=customer.id target=merchantId
        outcome=status country=customer.country card=card.fingerprint""",
    shapes.flows: "time=timestamp client=srcaddr target=dstaddr outcome=action size=bytes",
    shapes.plant_flows: "time=time client=sIP target=rIP latency=duration",
    shapes.zeek: "time=ts client=id.orig_h target=id.resp_h latency=duration",
}


def choose(events, previous=Roles(), **settings):  # noqa: B008
    return choose_roles(as_columns(events), Settings.checked(settings), previous)


def requests(count=600, ip=lambda v: v.ip, **more):
    return [
        {"ip": ip(v), "url": v.uri, "status": v.status, "agent": v.agent}
        | {field: value(v) for field, value in more.items()}
        for v in visits(count)
    ]


@pytest.mark.parametrize("count", [200, 2000])
@pytest.mark.parametrize("shape", EXPECTED)
def test_the_usual_logs_need_no_settings(shape, count):
    roles, notes = choose(map(shape, visits(count, seed=count)))
    assert roles.to_dict() == dict(pair.split("=") for pair in EXPECTED[shape].split())
    assert (roles.behind_proxy, notes) == (False, ())


def test_one_event_gives_the_roles_that_have_usual_names():
    roles = choose(map(shapes.envoy, visits(1))).roles
    assert (roles.client, roles.url) == ("downstream_remote_address", "path")


def test_a_role_stays_when_its_field_is_rare_or_another_looks_better():
    previous = Roles(url="path", card="card_id")
    roles = choose(requests(path=lambda v: v.path), previous).roles
    assert (roles.url, roles.card) == ("path", "card_id")


def test_a_role_follows_a_field_that_was_renamed():
    assert choose(requests(), Roles(client="remote_addr")).roles.client == "ip"


def test_the_settings_overrule_and_a_misspelt_field_is_pointed_out():
    fields = {"account": "shoper", "agent": False, "url": "page"}
    roles, notes = choose(requests(shopper=lambda v: v.user, page=lambda v: v.path), fields=fields)
    assert (roles.account, roles.agent, roles.url) == ("shoper", None, "page")
    assert notes == (
        "fields.account names 'shoper', which none of 600 sampled events has; "
        "did you mean 'shopper'?",
    )


def test_the_time_role_and_time_field_are_one_setting():
    assert Settings.checked({"fields": {"time": "at"}}).time_field == "at"
    with pytest.raises(InvalidSettings, match="name different fields"):
        Settings.checked({"fields": {"time": "at"}, "time_field": "ts"})


@pytest.mark.parametrize(
    "events",
    [
        requests(ip=lambda v: v.server),
        requests(ip=lambda v: f"198.51.100.{v.port % 120}"),
        requests(ip=lambda v: v.server, xff=lambda v: v.ip, agent=lambda _: "app/1"),
        requests(ip=lambda v: v.server) + [{"ip": "10.9.0.1", "agent": "probe/1"}] * 900,
        [{"ip": v.server, "url": v.uri} for v in visits(1200)],
        requests(ip=lambda _: "10.0.0.1") + [{"ip": "192.0.2.1", "agent": "monitor/1"}] * 20,
    ],
    ids=["balancers", "cdn", "forwarded", "health checks", "no agents", "monitor"],
)
def test_proxies_are_noticed(events):
    roles, (note,) = choose(events)
    assert roles.behind_proxy is True
    assert "look like proxies" in note
    assert "trusted_proxies" in note
    assert "198.51" not in note


@pytest.mark.parametrize(
    "events",
    [
        requests(ip=lambda v: f"10.1.{v.number // 200}.{v.number % 200}"),
        requests(ip=lambda v: v.ip if v.row % 4 == 0 else "198.51.100.7"),
        requests(100) + requests(3000, ip=lambda _: "198.51.100.7", xff=lambda v: v.ip),
        requests(40)
        + requests(2000, ip=lambda v: f"198.51.100.{v.port % 99}", status=lambda _: 401),
        requests(xff=lambda v: f"192.0.2.1, {v.ip}"),
    ],
    ids=["internal network", "one office", "forged header", "botnet", "already resolved"],
)
def test_clients_are_not_taken_for_proxies(events):
    assert choose(events)[0].behind_proxy is False


def test_trusting_the_proxies_or_overruling_ends_the_note():
    events = requests(ip=lambda v: v.server, xff=lambda v: v.ip)
    for settings in ({"trusted_proxies": ["10.0.0.0/8"]}, {"fields": {"behind_proxy": False}}):
        roles, notes = choose(events, **settings)
        assert (roles.behind_proxy, notes) == (False, ())
    roles, notes = choose(events, trusted_proxies=["10.0.0.0"], fields={"behind_proxy": "auto"})
    assert roles.behind_proxy is True
    assert "'10.0.0.1'" in notes[0]
    assert "'10.0.0.0'" not in notes[0]
