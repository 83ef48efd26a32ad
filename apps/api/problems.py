"""Every error as application/problem+json."""

import logging
from http import HTTPStatus

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin
from ninja.errors import HttpError, ValidationError
from pydantic import BaseModel, Field

from apps.hives import errors
from apps.hives.errors import Refusal

logger = logging.getLogger(__name__)

CONTENT_TYPE = "application/problem+json"


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable; for programs.")
    detail: str = Field(description="The cause and the remedy; for people.")


def reply(status: int, code: str, detail: str) -> JsonResponse:
    problem = Problem.model_construct(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    return JsonResponse(dict(problem), status=status, content_type=CONTENT_TYPE)


def handle(request: HttpRequest, error: Exception) -> JsonResponse:
    refusal = _as_refusal(error)
    if refusal is None:
        logger.error("%s %s failed", request.method, request.path, exc_info=error)
        return reply(
            500, "server_error", "The server failed, and its log says why. Retry under the same Idempotency-Key."
        )
    response = reply(refusal.status, refusal.code, refusal.detail)
    if refusal.retry_after is not None:
        response["Retry-After"] = str(refusal.retry_after)
    if refusal.status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


class WrongMethod(MiddlewareMixin):
    """django-ninja answers a wrong method in plain text, before any handler of ours."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if response.status_code != 405 or not request.path.startswith("/api/"):
            return response
        problem = reply(405, "method_not_allowed", f"This route takes {response['Allow']}, not {request.method}.")
        problem["Allow"] = response["Allow"]
        return problem


def _as_refusal(error: BaseException | None) -> Refusal | None:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HttpError):  # django-ninja wraps whatever the parser raises.
        return _as_refusal(error.__cause__)
    if isinstance(error, ValidationError):
        # A location starts with the part of the request and the name of the view's parameter.
        return errors.from_validation(
            fault | {"loc": fault["loc"][2:] if fault["loc"][0] == "body" else fault["loc"][1:]}
            for fault in error.errors
        )
    if isinstance(error, RequestDataTooBig | TooManyFieldsSent):
        return errors.TooLarge("too_large", "The request is too large: a body may hold 8 MiB. Send less at a time.")
    if isinstance(error, OperationalError | InterfaceError):
        logger.warning("The database is away: %s", error)
        return errors.Unavailable(
            "database_unavailable",
            "The database is not answering. Retry under the same Idempotency-Key.",
            retry_after=2,
        )
    return None
