"""The same made-up visits, as each of the usual servers and services would log them."""

import random
from types import SimpleNamespace

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.values import flatten
from rulecast_stream.core.time import to_datetime, to_iso

START_MS = 1_800_000_000_000


def visits(count, people=150, seed=0):
    draw = random.Random(seed)
    for row in range(count):
        person = draw.randrange(people)
        status = draw.choices([200, 304, 401, 404, 500], [85, 5, 5, 4, 1])[0]
        path = draw.choice(["/", "/signin", "/basket", f"/books/{draw.randrange(500)}"])
        query = draw.choice(["", "", f"page={draw.randrange(9)}"])
        yield SimpleNamespace(
            row=row,
            ms=START_MS + 700 * row,
            time=to_iso(START_MS + 700 * row),
            ip=f"203.{person % 7}.{person // 200}.{person % 200 + 1}",
            port=draw.randrange(1024, 65535),
            server=f"10.0.0.{draw.randrange(3)}",
            id=f"{draw.getrandbits(64):016x}",
            user=f"reader{person}",
            number=1000 + person,
            agent=f"Mozilla/5.0 (X11; Linux) Firefox/{100 + person % 30}.0",
            country=["US", "DE", "FR", "JP", "BR"][person % 5],
            path=path,
            query=query,
            uri=f"{path}?{query}" if query else path,
            status=status,
            ok=status < 400,
            seconds=round(draw.lognormvariate(-3, 1), 3),
            size=int(draw.lognormvariate(8, 1)),
            asked=draw.randrange(200, 900),
        )


def as_columns(events):
    events = list(events)
    return Columns.from_events(
        events, list({name: 0 for each in events for name in dict(flatten(each))})
    )


def nginx(v):
    return {
        "time_iso8601": v.time,
        "server_addr": v.server,
        "remote_addr": v.ip,
        "remote_user": v.user if v.row % 50 == 7 else "-",
        "request_id": v.id,
        "request_length": v.asked,
        "request": f"GET {v.uri} HTTP/1.1",
        "upstream_status": "200",
        "status": str(v.status),
        "body_bytes_sent": str(v.size),
        "upstream_addr": f"{v.server}:8080",
        "upstream_response_time": str(v.seconds),
        "request_time": str(v.seconds),
        "http_referer": "https://example.com/",
        "http_user_agent": v.agent,
        "http_x_forwarded_for": "-",
        "label": int(v.status == 401),
    } | ({"card_fingerprint": f"fp{v.number}"} if v.row % 100 == 9 else {})


def apache(v):
    return {
        "host": v.ip if v.number % 3 else f"line{v.number}.example.net",
        "auth": "-",
        "timestamp": to_datetime(v.ms).strftime("%d/%b/%Y:%H:%M:%S +0000"),
        "request": v.uri,
        "httpversion": "1.1",
        "response": str(v.status),
        "bytes": "-" if v.status == 304 else str(v.size),
        "agent": v.agent,
    }


def envoy(v):
    return {
        "start_time": v.time,
        "downstream_local_address": f"{v.server}:443",
        "downstream_remote_address": f"{v.ip}:{v.port}",
        "x_forwarded_for": v.ip,
        "upstream_host": f"{v.server}:80",
        "path": v.uri,
        "response_code": v.status,
        "response_flags": "-",
        "bytes_received": v.asked,
        "bytes_sent": v.size,
        "upstream_service_time": str(int(v.seconds * 900)),
        "duration": int(v.seconds * 1000),
        "user_agent": v.agent,
        "request_id": v.id,
    }


def caddy(v):
    request = {"remote_ip": v.ip, "remote_port": str(v.port), "host": "example.com", "uri": v.uri}
    return {
        "level": "info" if v.ok else "error",
        "ts": v.ms / 1000,
        "request": request | {"headers": {"User-Agent": [v.agent]}},
        "bytes_read": v.asked,
        "user_id": "",
        "duration": v.seconds,
        "size": v.size,
        "status": v.status,
    }


def traefik(v):
    return {
        "ClientAddr": f"{v.ip}:{v.port}",
        "ClientHost": v.ip,
        "ClientPort": str(v.port),
        "ClientUsername": v.user if v.row % 9 == 0 else "-",
        "DownstreamContentSize": v.size,
        "DownstreamStatus": v.status,
        "Duration": int(v.seconds * 1e9),
        "OriginContentSize": v.size,
        "OriginDuration": int(v.seconds * 9e8),
        "OriginStatus": v.status,
        "RequestContentSize": v.asked,
        "RequestCount": v.row,
        "RequestPath": v.uri,
        "ServiceAddr": f"{v.server}:80",
        "StartUTC": v.time,
        "request_User-Agent": v.agent,
    }


def alb(v):
    return {
        "type": "https",
        "time": v.time,
        "client:port": f"{v.ip}:{v.port}",
        "target:port": f"{v.server}:80",
        "request_processing_time": 0.001,
        "target_processing_time": v.seconds if v.status != 500 else -1,
        "response_processing_time": 0.0,
        "target_status_code": v.status,
        "elb_status_code": v.status,
        "received_bytes": v.asked,
        "sent_bytes": v.size,
        "request": f"GET https://example.com:443{v.uri} HTTP/1.1",
        "user_agent": v.agent,
        "trace_id": f"Root=1-{v.id}",
    }


def cloudflare(v):
    return {
        "CacheResponseStatus": 200,
        "ClientCountry": v.country.lower(),
        "ClientIP": v.ip,
        "ClientIPClass": "noRecord",
        "ClientRequestBytes": v.asked,
        "ClientRequestPath": v.path,
        "ClientRequestURI": v.uri,
        "ClientRequestUserAgent": v.agent,
        "EdgeResponseBytes": v.size,
        "EdgeResponseStatus": v.status,
        "EdgeServerIP": v.server,
        "EdgeStartTimestamp": v.ms * 10**6,
        "EdgeTimeToFirstByteMs": int(v.seconds * 1000),
        "OriginIP": v.server,
        "OriginResponseDurationMs": int(v.seconds * 900),
        "OriginResponseStatus": v.status,
        "RayID": v.id,
    }


def ecs(v):
    geo = {"country_name": f"Land of {v.country}", "country_iso_code": v.country}
    return {
        "@timestamp": v.time,
        "host": {"ip": v.server},
        "cloud": {"account": {"id": "1234"}},
        "source": {"ip": v.ip, "geo": geo},
        "user": {"name": v.user},
        "url": {"path": v.path, "query": v.query},
        "http": {
            "request": {"id": v.id, "body": {"bytes": v.asked}},
            "response": {"status_code": v.status, "body": {"bytes": v.size}},
        },
        "event": {"duration": int(v.seconds * 1e9), "outcome": "success" if v.ok else "failure"},
        "user_agent": {"name": "Firefox", "original": v.agent},
        "log": {"file": {"path": "/var/log/access.log"}},
    }


def open_telemetry(v):
    attributes = {
        "client.address": v.ip,
        "server.address": v.server,
        "network.peer.address": v.server,
        "url.path": v.path,
        "http.route": "/{page}",
        "http.response.status_code": v.status,
        "http.response.body.size": v.size,
        "user_agent.original": v.agent,
        "enduser.id": v.user,
    }
    return {
        "timeUnixNano": str(v.ms * 10**6),
        "traceId": v.id,
        "durationMs": v.seconds * 1000,
        "attributes": attributes,
    }


def cloudtrail(v):
    identity = {"type": "IAMUser", "accountId": "1234", "arn": f"arn:aws:iam::1234:user/{v.user}"}
    return {
        "eventTime": v.time,
        "userIdentity": identity,
        "eventName": ["GetObject", "AssumeRole", "ListBuckets"][v.row % 3],
        "eventType": "AwsApiCall",
        "sourceIPAddress": v.ip if v.row % 4 else "ec2.amazonaws.com",
        "userAgent": "aws-cli/2.15.0",
        "requestID": v.id,
        "recipientAccountId": "1234",
    } | ({} if v.ok else {"errorCode": "AccessDenied"})


def sign_ins(v):
    return {
        "at": v.time,
        "sessionId": v.id,
        "ipAddress": v.ip,
        "userId": v.number if v.ok else None,
        "username": v.user,
        "password": v.id,
        "success": v.ok,
        "geo": {"countryCode": v.country},
        "language": "EN",
    }


def payments(v):
    return {
        "id": v.id,
        "created": v.ms // 1000,
        "amount": [200, 200, 500, 100][v.row % 4],
        "status": "succeeded" if v.ok else "declined",
        "merchantId": f"m{v.row % 7}",
        "customer": {
            "id": v.number,
            "ip": v.ip,
            "billingAddress": "1 Main St",
            "country": v.country,
        },
        "card": {
            "brand": "visa",
            "last4": str(v.number),
            "fingerprint": f"f{v.number}",
            "country": "US",
        },
        "is_fraud": not v.ok,
    }


def flows(v):
    return {
        "account-id": "1234",
        "srcaddr": v.ip,
        "dstaddr": v.server,
        "srcport": v.port,
        "dstport": 443,
        "bytes": v.size,
        "timestamp": v.ms // 1000,
        "action": "ACCEPT" if v.ok else "REJECT",
        "log-status": "OK",
    }


def plant_flows(v):
    return {"time": v.ms / 1000, "sIP": v.ip, "rIP": v.server, "duration": v.seconds}


def zeek(v):
    return {
        "ts": v.ms / 1000,
        "uid": v.id,
        "id.orig_h": v.ip,
        "id.resp_h": v.server,
        "duration": v.seconds,
    }
