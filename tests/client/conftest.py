import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from hivecenter_client import Hive


@pytest.fixture
def hive(server):
    return server.owner.new_hive()


@pytest.fixture
def agent(server, hive):
    return Hive(server.url, hive.agent("a").token, hive.slug)


class Relay(ThreadingHTTPServer):
    """Stands before the server, as a proxy does. For each word in `faults`, one request goes wrong in that way."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Relaying)
        self.http, self.url = server.owner.transport.http, f"http://127.0.0.1:{self.server_port}"
        self.faults, self.seen = [], []


class Relaying(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        relay, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        relay.seen.append((self.path, self.headers))
        fault = relay.faults.pop(0) if relay.faults else None
        if fault == "restarting":
            return self.send_error(502)
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        path = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
        reply = relay.http.request(self.command, path, content=body, headers=headers)
        if fault != "reply lost":
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers.get("Content-Type", ""))
            self.send_header("Content-Length", len(reply.content))
            self.end_headers()
            self.wfile.write(reply.content[:10] if fault == "reply cut" else reply.content)
        return None

    do_POST = do_GET


@pytest.fixture
def relay(server):
    with Relay(server) as running:
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        yield running
        running.shutdown()
