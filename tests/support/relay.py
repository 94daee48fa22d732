"""A loopback relay before an HTTP server, which notes its requests and can lose an answer."""

import re
import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (\S+) HTTP/1.1\r\n")


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.target_port = port
        self.requests = []  # Method and path.
        self.loses = lambda method, path, status: False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    def handle(self):
        relay, near, latest = self.server, self.request, None
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.target_port)) as far:
            while chunk := (ready := select.select([near, far], [], [])[0][0]).recv(1 << 20):
                if ready is near and (request := _REQUEST.match(chunk)):
                    relay.requests.append(latest := (request[1].decode(), request[2].decode()))
                answer = ready is far and re.search(rb"HTTP/1.1 ([2-5]\d\d)", chunk[:100])
                if answer and relay.loses(*latest, int(answer[1])):
                    return
                (far if ready is near else near).sendall(chunk)
