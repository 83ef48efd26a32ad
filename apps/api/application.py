"""The REST API and its OpenAPI description."""

import json
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest
from django.utils.datastructures import MultiValueDict
from ninja import NinjaAPI, Router
from ninja.errors import HttpError, ValidationError
from ninja.operation import Operation
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from pydantic_core import to_json

from apps.api import problems
from apps.api.calls import as_action, bearer
from apps.api.parameters import known_parameters_only
from apps.api.routes import (
    archives,
    backlog,
    hives,
    logs,
    memory,
    people,
    permissions,
    proposals,
    reports,
    runs,
    sessions,
    webhooks,
)
from apps.core.errors import BadInput
from apps.core.fields import MAX_JSON_DEPTH

SLUG = {"in": "path", "name": "slug", "required": True, "schema": {"type": "string"}}
IDEMPOTENCY_KEY = {
    "in": "header",
    "name": "Idempotency-Key",
    "required": False,
    "schema": {"type": "string", "maxLength": 255},
}
PROBLEM = {
    "description": "A refusal",
    "content": {problems.CONTENT_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


class JsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            return json.loads(request.body)
        except ValueError as error:
            raise BadInput("malformed_json", f"The body is not valid JSON: {error}.") from None
        except RecursionError:
            raise BadInput(
                "invalid_input", f"The body is nested more than {MAX_JSON_DEPTH} deep. Flatten it."
            ) from None

    def parse_querydict(
        self, data: MultiValueDict[str, str], list_fields: list[str], request: HttpRequest
    ) -> dict[str, Any]:
        """An empty parameter, as in `?kind=&key=db-port`, is an omitted one."""
        return {
            name: value for name, value in super().parse_querydict(data, list_fields, request).items() if value != ""
        }


class JsonRenderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return to_json(data)


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Programs rely on a route's name, so renaming its function must not change it."""
        raise ImproperlyConfigured(f"Give the route of {operation.view_func.__name__} an operation_id.")

    def get_operation_url_name(self, operation: Operation, router: Router) -> str:
        return operation.operation_id or self.get_openapi_operation_id(operation)

    def get_openapi_schema(self, *args: Any, **kwargs: Any) -> Any:
        """Add what no single view declares: the hive, the idempotency header and the errors."""
        schema = super().get_openapi_schema(*args, **kwargs)
        schema["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema()
        for route, methods in schema["paths"].items():
            for method, operation in methods.items():
                operation["parameters"] = (
                    [SLUG] * ("{slug}" in route) + operation["parameters"] + [IDEMPOTENCY_KEY] * (method == "post")
                )
                operation["responses"] |= {"4XX": PROBLEM, "503": PROBLEM}
        return schema


api = Api(
    title="Hivecenter",
    version="1",
    description="Shared memory and votes for teams of agents. Wherever an id goes, a label such as M-12 works too.",
    auth=bearer,
    parser=JsonParser(),
    renderer=JsonRenderer(),
)
api.add_decorator(known_parameters_only)
api.add_decorator(as_action, mode="view")
for _error in (Exception, HttpError, ValidationError):
    api.add_exception_handler(_error, problems.handle)  # type: ignore[arg-type]
for _router in (hives.server_router, people.router, archives.router, reports.evaluation_router, reports.server_router):
    api.add_router("", _router)
for _routes in (hives, memory, proposals, runs, permissions, sessions, backlog, reports, webhooks):
    api.add_router("/hives/{slug:slug}", _routes.router)
for _router in (runs.council_router, runs.step_router, logs.router):
    api.add_router("/hives/{slug:slug}", _router)
