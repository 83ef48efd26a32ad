"""`eval serve`: learn, answer and reset over HTTP on loopback, for an outside test harness."""

import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import OperationalError, connection
from pydantic import ValidationError

from apps.evals.serve import pupil
from apps.hives import errors
from apps.hives.errors import Refusal
from apps.hives.models import Agent
from apps.memory.schemas import Question, Wording

LOOPBACK = "127.0.0.1"


class Harness(ThreadingHTTPServer):
    request_queue_size = 128
    agent_id: int

    def __init__(self, port: int) -> None:
        super().__init__((LOOPBACK, port), Door)


class Door(BaseHTTPRequestHandler):
    server: Harness
    timeout = 60

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        try:
            self._reply(200, self._act(self._body()))
        except ValidationError as error:
            self._refuse(errors.from_validation(error.errors()))
        except Refusal as refusal:
            self._refuse(refusal)
        except OperationalError:
            self._refuse(errors.Unavailable("database_unavailable", "The database is not answering. Try again."))
        finally:
            connection.close()

    do_GET = do_POST

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal():
            raise errors.BadInput("invalid_input", "Send the body with a Content-Length.")
        if len(length) > 9 or int(length) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise errors.TooLarge("too_large", "The request is too large: a body may hold 8 MiB.")
        return self.rfile.read(int(length)).removeprefix(b"\xef\xbb\xbf")

    def _act(self, body: bytes) -> dict[str, Any]:
        # It takes no token, so a web page in the user's browser must not be able to call it.
        if "Origin" in self.headers or self.headers.get("Host", "").partition(":")[0] not in (LOOPBACK, "localhost"):
            raise errors.Forbidden("loopback_only", f"Call this from a program on this machine, at {LOOPBACK}.")
        agent = Agent.objects.select_related("hive").get(id=self.server.agent_id)
        match self.command, urlsplit(self.path).path.rstrip("/"):
            case "POST", "/learn":
                return {"id": str(pupil.learn(agent, Wording.model_validate_json(body).content).id)}
            case "POST", "/answer":
                return pupil.answer(agent, Question.model_validate_json(body).question).model_dump(mode="json")
            case "POST", "/reset":
                return {"forgotten": pupil.reset(agent)}
        raise errors.NotFound("route_not_found", "The routes are POST /learn, POST /answer and POST /reset.")

    def _refuse(self, refusal: Refusal) -> None:
        status = HTTPStatus(refusal.status)
        problem = {"title": status.phrase, "status": status, "code": refusal.code, "detail": refusal.detail}
        self._reply(status, problem, "application/problem+json")

    def _reply(self, status: int, body: dict[str, Any], content_type: str = "application/json") -> None:
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)
