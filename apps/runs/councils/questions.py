"""The queen questions a council: before she votes, and with a follow-up after it has ended."""

from typing import Any, Self
from uuid import UUID

from pydantic import Field, model_validator

from apps.core.errors import BadInput, Conflict
from apps.core.fields import Content, Input, Line, Output, Several
from apps.core.messages import Message, mention
from apps.decisions.schemas import OptionList
from apps.hives.agents import roster
from apps.hives.changes import changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.runs import engine, launch, results
from apps.runs.board import Board, about_run, find_run
from apps.runs.events import RunAsked, RunFollowedUp
from apps.runs.flows.registry import Flow
from apps.runs.flows.snapshot import Question
from apps.runs.flows.stages import debate
from apps.runs.models import Run, RunStatus

MAX_QUESTIONS = 20


class QuestionIn(Input):
    text: Content
    to: Several[Line] | None = Field(None, description="The seats that are asked. All of them by default.")


class FollowUpIn(Input):
    text: Content
    open: bool = Field(False, description="The new question has no options yet.")
    options: OptionList | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.open and self.options:
            raise ValueError(
                Message("an open question has no options yet; leave out ", mention("options"), " or ", mention("open"))
            )
        return self


class LiveWords(Output):
    words: dict[UUID, str] = Field(description="By step: what each model that is at work has written so far.")


def require_may_ask(actor: Agent, run: Run) -> None:
    """The answers are ballots, which are sealed from every agent, so only a human may ask."""
    actor.require(Rank.QUEEN, "question a council", human=True)
    _require_council(run)
    if not run.active:
        raise Conflict("run_ended", f"{run.label} has ended. Ask it a follow-up instead.")
    if run.status != RunStatus.WAITING or not run.awaited_id:
        raise Conflict(
            "not_waiting", f"{run.label} is {run.status}. Ask once it waits for you, or send a steering note now."
        )
    if len(run.questions) >= MAX_QUESTIONS:
        raise Conflict("too_many_questions", f"{run.label} has had {MAX_QUESTIONS} questions. Decide, then follow up.")


def ask(actor: Agent, reference: str | UUID, spec: QuestionIn) -> Run:
    """The seats answer and may change their ballots. The vote then waits for her again, whatever they changed."""
    with engine.changing_run(actor, reference) as (change, board):
        run = board.run
        require_may_ask(actor, run)
        question = Question(text=spec.text, by=actor.name, to=_addressed(board, spec.to or []), at=change.now)
        run.questions.append(question.model_dump(mode="json"))
        run.save(update_fields=["questions"])
        about_run(change, run, RunAsked(number=len(run.questions), to=question.to))
    return board.run


def require_may_follow_up(actor: Agent, run: Run) -> None:
    actor.require(Rank.QUEEN, "ask a follow-up")
    _require_council(run)
    if run.active:
        raise Conflict("run_active", f"{run.label} has not ended. While it waits for you, question its seats instead.")


def follow_up(actor: Agent, reference: str | UUID, spec: FollowUpIn) -> Run:
    """A linked council of the same seats, which is given the first one's files, debate and outcome."""
    with changing(actor) as change:
        old = find_run(actor, reference)
        require_may_follow_up(actor, old)
        earlier = Board(change.hive, old, change.now)
        settings, present = earlier.settings, {agent.name for agent in earlier.team.values()}
        # Its temporary seats left with it, and the same models fill them again.
        models = [seat.model for seat in settings.seating if seat.model and "/" in seat.agent]
        options = old.settings | {"open": spec.open, "options": spec.options, "seats": None, "models": models or None}
        options["devils_advocate"] = settings.devils_advocate if settings.devils_advocate in present else None
        board = launch.create(
            change,
            actor,
            options,
            {"follow_up": True, "attachments": old.settings.get("attachments", [])},
            **{name: getattr(old, name) for name in ("flow", "diff", "text", "budget", "repository")},
            objective=spec.text,
            named_agents=None if settings.seats_by_default else old.named_agents,
            follows=old,
            previous=_debate(earlier),
        )
        about_run(change, old, RunFollowedUp(successor=board.run.label))
        engine.settle(change, board)
    return board.run


def _require_council(run: Run) -> None:
    if run.flow != Flow.COUNCIL:
        raise Conflict("not_a_council", f"{run.label} is a {run.flow} run. Send it a note, or send it back.")


def _addressed(board: Board, names: list[str]) -> list[str]:
    seats = [seat.agent for seat in board.settings.seating]
    names = [name for name in names if name.lower() != "all"]
    known = {seat.casefold() for seat in seats}
    if unknown := [name for name in names if name.casefold() not in known]:
        raise BadInput("unknown_agent", f"to: {', '.join(unknown)} has no seat here. The seats are {', '.join(seats)}.")
    return [agent.name for agent in roster.all_named(list(board.team.values()), names, "to")] or seats


def _debate(earlier: Board) -> dict[str, Any]:
    """What is still sealed, as the ballots of a council that was stopped are, stays out."""
    run, sealed = earlier.run, results.of(earlier).sealed
    verdict, box = run.verdicts.order_by("id").last(), earlier.boxes.get("ballot")
    asked = {
        debate.key_of(number, agent): question["text"]
        for number, question in enumerate(run.questions, 1)
        for agent in question["to"]
    }
    said = [
        {"agent": step.seat, "step": step.title, "asked": asked.get(key), **step.output}
        for key, step in earlier.steps.items()
        if step.seat and step.output and key not in sealed
    ]
    queen = next((seat for seat in box.seats if seat.queen), None) if box and not box.proposal.secret else None
    ballot = box.poll.ballots.get(queen.id) if box and queen else None
    before = run.previous if earlier.settings.follow_up else {}
    return {
        "run": run.label,
        "question": run.objective,
        "outcome": verdict.summary if verdict else "It was stopped before it decided.",
        "queens_ballot": ballot and ballot.choice,
        "queens_reason": (ballot and ballot.rationale) or (box and box.proposal.reason),
        "debate": said,
        "councils_before_it": [
            *before.get("councils_before_it", ()),
            *([{name: before[name] for name in ("run", "question", "outcome")}] if before else []),
        ],
    }
