"""JSON in and out."""

import json
from typing import Any

from django.http import HttpRequest
from django.utils.datastructures import MultiValueDict
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from pydantic_core import to_json

from apps.hives.errors import BadInput
from apps.hives.fields import MAX_JSON_DEPTH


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
