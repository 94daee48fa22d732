"""The HTTP port: `/metrics`, `/healthz` and `/readyz`."""

import errno
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry, MetricsHandler

from rulecast_stream.config.settings import MetricsSettings
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.runtime.metrics import PROGRESS, READY

log = logging.getLogger(__name__)


@contextmanager
def serve_http(
    registry: CollectorRegistry, settings: MetricsSettings, default_port: int, stall_seconds: float
) -> Iterator[int]:
    """Yields the port. Unless one is set, it is `default_port`, or any free one if that is busy."""
    started = time.time()

    class RequestHandler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path == "/healthz":
                progress = registry.get_sample_value(PROGRESS) or started
                self._respond(time.time() - progress < stall_seconds, "the main loop has stalled")
            elif path == "/readyz":
                self._respond(bool(registry.get_sample_value(READY)), "not ready")
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def _respond(self, is_ok: bool, problem: str) -> None:
            self.send_response(HTTPStatus.OK if is_ok else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{'ok' if is_ok else problem}\n".encode())

    is_ipv6 = ":" in settings.host
    host = f"[{settings.host}]" if is_ipv6 else settings.host

    class HttpServer(ThreadingTCPServer):  # HTTPServer would wait for DNS to name the host.
        address_family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: object) -> None:
            log.debug("An HTTP request failed", exc_info=True)

    RequestHandler.registry = registry
    ports = [default_port, 0] if settings.port is None else [settings.port]
    for port in ports:
        try:
            server = HttpServer((settings.host, port), RequestHandler)
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or port == ports[-1]:
                raise InvalidSettings(
                    f"metrics: cannot listen on {host}:{port}: {error.strerror}"
                ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    port = server.server_address[1]
    log.info("Metrics are at http://%s:%d/metrics", host, port)
    yield port
