"""A call that gave no usable output, and whether trying again can help."""

from enum import Enum, auto

from apps.llm.usage import Usage

PROVIDER_SAID = " It said: "


class Outlook(Enum):
    # The provider is busy or away, and the same call should work shortly.
    PASSING = auto()
    # The model may do better another time.
    UNCERTAIN = auto()
    # This prompt would fail again, and another may not.
    FINAL_FOR_PROMPT = auto()
    # Every call would fail until the owner acts.
    FINAL_FOR_MODEL = auto()
    # The caller gave up, so the model is not at fault.
    UNWANTED = auto()


class ModelFailed(Exception):
    """The call gave no usable output. `usage` is what it cost all the same."""

    def __init__(
        self,
        cause: str,
        usage: Usage,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        outlook: Outlook = Outlook.UNCERTAIN,
    ) -> None:
        super().__init__(cause)
        self.usage = usage
        # Without what the provider said, which may quote a prompt that others must not see.
        self.brief = cause.partition(PROVIDER_SAID)[0]
        self.status = status
        self.retry_after = retry_after
        self.outlook = outlook
