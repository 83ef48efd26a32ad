"""The debate on a run's page, and what the queen can do there."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse

from apps.decisions.events import ProposalEvent
from apps.decisions.rules.tally import ABSTAIN, APPROVE, REJECT
from apps.hives.models import Agent
from apps.panel import forms
from apps.panel.navigation import route
from apps.panel.pages.shell import RUN_TOPICS
from apps.panel.regions import Parameters, region
from apps.panel.routes import action, allowed, filled, view
from apps.runs import board, run_votes, runs
from apps.runs.councils import briefs, live_words, questions, story
from apps.runs.councils.questions import FollowUpIn, QuestionIn
from apps.runs.flows.registry import Flow
from apps.runs.models import StepStatus
from apps.runs.schemas import CouncilSeat, RunOut, Speech
from apps.runs.team import personas
from hivecenter.text import clip

LOOKS = {APPROVE: ("Approve", "check", "ok"), REJECT: ("Reject", "x", "bad"), ABSTAIN: ("Abstain", "dash", "t2")}
SILENT = {
    StepStatus.PENDING: ("Waiting", "idle", "t3"),
    StepStatus.RUNNING: ("Thinking", "work", "busy"),
    StepStatus.WAITING: ("Asks you", "ask", "you"),
    StepStatus.ABSENT: ("Absent", "lost", "t2"),
    StepStatus.CANCELLED: ("Stopped", "dash", "t3"),
}

DEBATES = (Flow.COUNCIL, Flow.DECISION)


@dataclass(frozen=True)
class Chair:
    seat: CouncilSeat
    word: str
    icon: str
    tone: str
    # The step whose words its model is writing now.
    writing: UUID | None = None

    @property
    def absent(self) -> bool:
        return _turns(self.seat)[-1].status == StepStatus.ABSENT

    @property
    def causes(self) -> list[str]:
        return list(dict.fromkeys(turn.cause for turn in _turns(self.seat) if turn.cause))

    @property
    def mind(self) -> str:
        persona, method = self.seat.persona or "", self.seat.method or ""
        motto = clip(method.partition(". ")[0], 80)
        if method == personas.OWN_METHOD:
            return clip(persona, 120)
        return motto if persona == personas.ADVOCATE else f"{persona.capitalize()} · {motto}"

    @property
    def speeches(self) -> list[tuple[str, Speech]]:
        named = (("answer", self.seat.answer), ("position", self.seat.position), ("ballot", self.seat.ballot))
        return [(name, speech) for name, speech in named if speech and speech.said]


@dataclass(frozen=True)
class Exchange:
    id: str
    agent: str
    round: int
    at: datetime
    to: str
    quote: str
    reply: str


def chairs(run: RunOut) -> list[Chair]:
    running = {step.seat: step.id for step in run.steps if step.status == StepStatus.RUNNING}
    return [Chair(seat, *_look(seat), running.get(seat.agent) if seat.model else None) for seat in run.seats]


def exchanges(run: RunOut) -> list[Exchange]:
    found = [
        Exchange(f"reply-{speech.step}-{index}", seat.agent, number, speech.at, **reply)
        for seat in run.seats
        for number, speech in enumerate(seat.rebuttals, 1)
        if speech.said and speech.at
        for index, reply in enumerate(speech.said["replies"])
    ]
    return sorted(found, key=lambda exchange: exchange.at)


def _turns(seat: CouncilSeat) -> list[Speech]:
    return [turn for turn in (seat.answer, seat.position, *seat.rebuttals, seat.ballot) if turn]


def _look(seat: CouncilSeat) -> tuple[str, str, str]:
    """Where it last stood, unless it has dropped out since."""
    turns = _turns(seat)
    said = [turn.said for turn in turns if turn.said]
    if not said or turns[-1].status == StepStatus.ABSENT:
        return SILENT[turns[-1].status]
    stance = said[-1].get("choice") or said[-1].get("stance")
    if stance is None:
        return "Answered", "check", "t2"
    return LOOKS.get(stance, (stance, "vote", "t2"))


@region(*RUN_TOPICS, ProposalEvent, reads=("run",), personal=True)
def run_debate(viewer: Agent, parameters: Parameters) -> dict[str, Any]:
    row = board.find_run(viewer, parameters.get("run", ""))
    run, debate = runs.present(viewer, row), row.flow in DEBATES
    proposal = next((vote for vote in run.votes if debate or vote.id == run.awaited), None)
    subject = run_votes.subject(proposal.id) if proposal else None
    # The run's own change has its place on the page already.
    subject = None if subject and subject.text == run.diff else subject
    context = {"run": run, "debate": debate, "proposal": proposal, "subject": subject}
    if not debate:
        return context
    return context | {
        "agents": [seat.agent for seat in run.seats],
        "chairs": chairs(run),
        "exchanges": exchanges(run),
        "brief": run.brief and briefs.of_council(run),
        "queens_ballot": proposal and next((seat for seat in proposal.seats if seat.queen and seat.choice), None),
        "later": story.successor(run),
        "may_ask": allowed(questions.require_may_ask, viewer, row),
        "may_follow_up": allowed(questions.require_may_follow_up, viewer, row),
    }


@action("runs/<slug:reference>/ask/", "ask-council")
def ask(request: HttpRequest, actor: Agent, reference: str) -> None:
    questions.ask(actor, reference, forms.read(QuestionIn, _given(request, "text", "to")))


@action("runs/<slug:reference>/follow-up/", "follow-up")
def follow_up(request: HttpRequest, actor: Agent, reference: str) -> str:
    fields = _given(request, "text", "open", "options")
    if "options" in fields:  # Whoever lists options means a choice among them.
        fields["open"] = False
    return route(actor.hive, "run", questions.follow_up(actor, reference, forms.read(FollowUpIn, fields)).id)


def _given(request: HttpRequest, *names: str) -> dict[str, Any]:
    return {name: value for name, value in filled(request.POST, "options").items() if name in names}


@view("runs/<slug:reference>/words/", "live-words")
def words(request: HttpRequest, viewer: Agent, reference: str) -> HttpResponse:
    return JsonResponse({str(step): text for step, text in live_words.of_run(viewer, reference).items()})
