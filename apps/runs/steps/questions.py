"""A step's question to the human. It parks the step and its run, and the answer lets both go on."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from pydantic import Field, create_model, model_validator

from apps.core import fast_sql
from apps.core.errors import Conflict, NotFound
from apps.core.fields import Input
from apps.hives.changes import Change
from apps.hives.models import Agent, Hive
from apps.hives.vocabulary import Rank
from apps.llm.usage import Usage
from apps.runs import engine
from apps.runs.board import Board, about_step
from apps.runs.events import StepAnswered, StepAsked
from apps.runs.models import Run, Step, StepQuestion, StepStatus
from apps.runs.schemas import Asking, StepQuestionOut, WorkSoFar
from apps.runs.steps import attempts

ANSWERED = "WHERE run_id = ANY(%s::uuid[]) AND answered_by IS NOT NULL ORDER BY number"
FOR_A_MODEL = "Leave it null, unless you cannot go on without a human's answer. The other fields are then your draft."


def in_place_of(output: Any) -> Asking | None:
    """An output with a `question` is no result. Its other fields are the work so far."""
    if not isinstance(output, dict) or str(output.get("question") or "").strip() in ("", "null", "None"):
        return None
    rest = dict(output)
    question, options = rest.pop("question"), rest.pop("options", None)
    # The step that frames a council's answers has `options` of its own, which are objects.
    if isinstance(options, list) and any(isinstance(option, dict) for option in options):
        rest["options"], options = options, None
    return Asking(question=question, options=options, output=rest.get("output", rest))


@lru_cache(maxsize=256)
def or_a_question(output_type: type[Input]) -> type[Input]:
    """The type for a model, which can say only what its schema allows. It validates to an `Asking` if one is there."""

    def read(cls: type[Input], value: Any, handler: Any) -> Any:
        return in_place_of(value) or handler(value)

    added: dict[str, Any] = {
        "question": (str | None, Field(None, exclude=True, description=FOR_A_MODEL)),
        "options": (list[str] | None, Field(None, exclude=True, description="Likely answers to `question`.")),
    }
    validators: dict[str, Any] = {"read": model_validator(mode="wrap")(read)}
    return create_model(
        output_type.__name__,
        __base__=output_type,
        __doc__=output_type.__doc__,
        __validators__=validators,
        **{name: field for name, field in added.items() if name not in output_type.model_fields},
    )


def put(change: Change, board: Board, step: Step, asking: Asking, usage: Usage | None) -> None:
    so_far = asking.output or WorkSoFar()
    question = StepQuestion.objects.create(
        hive=change.hive,
        number=change.next_number("question"),
        run=board.run,
        step=step,
        asker_name=step.agent_name or "",
        text=asking.question,
        options=asking.options or [],
        diff=so_far.diff,
        notes=so_far.notes,
        created_at=change.now,
    )
    attempts.park(change, board, step, question.label, usage)
    about_step(change, board.run, step, StepAsked(question=question.label))


def answer(actor: Agent, reference: str | UUID, content: str) -> StepQuestion:
    """The same answer twice is harmless."""
    actor.require(Rank.WORKER, "answer a step's question", human=True)
    if not (question := StepQuestion.in_hive(actor.hive_id, reference)):
        raise NotFound("question_not_found", f"This hive has no question {str(reference)[:60]!r}.")
    with engine.changing_run(actor, question.run_id) as (change, board):
        question.refresh_from_db()
        if (question.answer, question.answered_by) == (content, actor.name):
            return question
        if question.answered_by:
            raise Conflict("already_answered", f"{question.label} has its answer. Send the run a note to change it.")
        step = next(step for step in board.steps.values() if step.id == question.step_id)
        if step.status != StepStatus.WAITING:
            raise Conflict("question_closed", f"{question.label} needs no answer, because its step was stopped.")
        question.answer, question.answered_by, question.answered_at = content, actor.name, change.now
        question.save(update_fields=["answer", "answered_by", "answered_at"])
        attempts.offer_again(change, step)
        engine.wake(change, board)
        about_step(change, board.run, step, StepAnswered(question=question.label), by=actor.name)
    return question


def awaiting_answer(hive: Hive) -> QuerySet[StepQuestion]:
    waiting = StepQuestion.objects.filter(hive=hive, answered_by=None, step__status=StepStatus.WAITING)
    return waiting.defer("diff").order_by("number")


def of_steps(steps: Iterable[Step]) -> list[StepQuestionOut]:
    asked = {step.id: step.status == StepStatus.WAITING for step in steps if step.has_asked}
    found = StepQuestion.objects.filter(step__in=asked).defer("diff", "notes").order_by("number") if asked else ()
    return [
        StepQuestionOut.model_validate(each).model_copy(update={"open": asked[each.step_id] and not each.answered_by})
        for each in found
    ]


def work_so_far(step: Step) -> dict[str, Any] | None:
    """What came with the step's questions. A question that came without a diff or notes keeps the earlier ones."""
    found = StepQuestion.objects.filter(step=step).order_by("number").values("diff", "notes") if step.has_asked else ()
    return {name: value for each in found for name, value in each.items() if value is not None} or None


def answered_in(run: Run) -> list[StepQuestion]:
    """An answer holds for the run and those that follow it."""
    runs = Run.with_earlier(run.id) if run.follows_id else [run.id]
    return fast_sql.select(StepQuestion, ANSWERED, fast_sql.array(runs), without=("diff", "notes"))
