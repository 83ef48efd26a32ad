"""A control is offered when the check that its service runs would pass."""

from collections.abc import Callable
from typing import ParamSpec

from apps.hives.errors import Refusal

Arguments = ParamSpec("Arguments")


def allowed(check: Callable[Arguments, object], *arguments: Arguments.args, **options: Arguments.kwargs) -> bool:
    try:
        check(*arguments, **options)
    except Refusal:
        return False
    return True
