"""Bodies past the limit, against the real web server."""

import socket

import psutil
import pytest

MIB = 2**20


def test_a_declared_length_past_the_limit_is_refused_before_the_body_is_sent(server):
    for path, length in (("/api/v1/hives", 8 * MIB + 1), ("/mcp", 10**12), ("/api/v1/imports?slug=x", 512 * MIB + 1)):
        with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
            connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode())
            assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(("path", "status"), [("/api/v1/hives", 413), ("/api/v1/imports?slug=x", 401)])
def test_a_long_stream_is_never_held_in_memory(server, path, status):
    web, http = psutil.Process(server.children()["web"]), server.owner.transport.http
    before = web.memory_info().rss
    reply = http.post(path, content=(b" " * MIB for _ in range(200)))
    assert reply.status_code == status and reply.json()["code"] and web.memory_info().rss - before < 80 * MIB


def test_a_large_body_within_the_limit_arrives_whole(server):
    hive = server.owner.new_hive()
    data = [f"{number}" * 50 for number in range(3000)]
    assert hive.write("Large.", data=data)["data"] == data
