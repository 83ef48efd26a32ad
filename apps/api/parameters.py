"""Parameters that several routes share."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.http import HttpRequest
from pydantic import BaseModel, Field

from apps.hives.errors import BadInput
from apps.hives.fields import Input
from apps.memory.schemas import Reason

NO_REASON = Reason()


class Waiting(Input):
    wait: Annotated[float, Field(ge=0, le=50, description="Seconds to wait at most.")] = 0


def known_parameters_only(view: Callable[..., Any]) -> Callable[..., Any]:
    """A misspelt filter would otherwise be ignored, and the reply would look like an answer to it."""

    def check(request: HttpRequest, query: BaseModel | None) -> None:
        known = type(query).model_fields.keys() if query else ()
        if unknown := sorted(request.GET.keys() - known):
            takes = ", ".join(known) or "no query parameters"
            raise BadInput("unknown_field", f"{unknown[0][:60]}: unknown parameter. This route takes {takes}.")

    @wraps(view)
    def checked(request: HttpRequest, **values: Any) -> Any:
        check(request, values.get("query"))
        return view(request, **values)

    return markcoroutinefunction(checked) if iscoroutinefunction(view) else checked
