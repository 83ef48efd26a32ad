"""Parameters that several routes share."""

from typing import Annotated

from pydantic import Field

from apps.hives.fields import Input
from apps.memory.schemas import Reason

NO_REASON = Reason()


class Waiting(Input):
    wait: Annotated[float, Field(ge=0, le=50, description="Seconds to wait at most.")] = 0
