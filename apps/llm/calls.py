"""One structured call to a model, with a deadline, its usage and its price."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic

from apps.core import transactions
from apps.core.messages import Message
from apps.llm import structure, usage
from apps.llm.models import Endpoint
from apps.llm.structure import Output
from apps.llm.usage import ModelFailed, Outlook, Usage

LONGEST_CAUSE = 600
# Of a reply that is sent back. The prompt was made to fit the window, and this must fit beside it.
LONGEST_ECHO = 1500
SENT_BACK = """{prompt}

# Your earlier reply

{reply}

That was invalid output{fault}. Answer again in full, with this corrected."""


@dataclass(frozen=True)
class Reply(Generic[Output]):
    output: Output
    usage: Usage


def call(
    endpoint: Endpoint,
    output_type: type[Output],
    instructions: str,
    prompt: str,
    *,
    temperature: float | None = None,
    context: Any = None,
    abandon: threading.Event | None = None,
    still_wanted: Callable[[], bool] = lambda: True,
    watch: Callable[[str], None] | None = None,
) -> Reply[Output]:
    """Output that does not fit `output_type` is sent back once with the reason, if the call is `still_wanted`.

    The output's validators get `context`. With `watch` the reply is streamed, and it gets the text so far.
    """
    # These import the providers' libraries, which doubles the time of a start.
    from apps.llm import diagnosis, exchange

    transactions.before_slow_work("A model call")
    if endpoint.key_missing:
        cause = f"{endpoint.key_variable} is not set in the server's environment. Set it and restart the server."
        raise ModelFailed(f"Model {endpoint.name}: {cause}", Usage(), outlook=Outlook.FINAL_FOR_MODEL)
    key = os.environ[endpoint.key_variable].strip() if endpoint.key_variable else "no-key"
    temperature = endpoint.temperature if temperature is None else temperature
    used, asking, mode = Usage(model=endpoint.name), prompt, endpoint.output

    def failure(found: diagnosis.Diagnosis, error: Exception | None = None) -> ModelFailed:
        words = found.words.replace(key, "[key]").encode(errors="replace").decode().replace("\x00", "")
        return ModelFailed(
            f"Model {endpoint.name} {words[:LONGEST_CAUSE]}",
            used,
            status=getattr(error, "status_code", None),
            retry_after=getattr(error, "retry_after", None),
            outlook=found.outlook,
        )

    while True:
        request = exchange.Exchange(endpoint, key, output_type, instructions, asking, temperature, mode)
        try:
            response = request.run(abandon, watch)
        except Exception as error:  # Whatever an endpoint sends back, the caller sees one kind of failure.
            if mode == "native" and diagnosis.refuses_schema(error):
                mode = "prompted"
                continue
            begun = isinstance(error, TimeoutError | InterruptedError) or getattr(error, "phase", None) == "read"
            used += usage.CUT_OFF if begun or request.stream else Usage(calls=1)
            raise failure(diagnosis.of_error(error, endpoint), error) from None
        used += usage.of_response(endpoint, response)
        if request.empty_stream:
            used += replace(usage.of_response(endpoint, request.empty_stream), calls=0)
        if found := diagnosis.of_response(response, endpoint, instructions + asking):
            raise failure(found)
        answer = exchange.answer_in(response)
        try:
            return Reply(structure.read(answer, output_type, context), used)
        except structure.Unreadable as fault:
            if asking is not prompt:
                raise failure(diagnosis.Diagnosis(f"gave invalid output{fault}", Outlook.UNCERTAIN)) from None
            if not still_wanted():
                raise failure(diagnosis.of_error(InterruptedError(), endpoint)) from None
            echo = answer[:LONGEST_ECHO].encode(errors="replace").decode()
            asking = SENT_BACK.format(prompt=prompt, reply=echo or "(empty)", fault=Message(str(fault)).api)
