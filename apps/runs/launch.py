"""Start a run or preview its start, and follow a finished one with a linked run: send it back, or recheck it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import transaction

from apps.core.errors import BadInput, Conflict
from apps.hives import endpoints
from apps.hives.agents import roster
from apps.hives.changes import Change, changing
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.llm import windows
from apps.llm.models import Endpoint
from apps.runs import engine, notes, results
from apps.runs.board import Board, about_run, find_run
from apps.runs.events import RunSentBack, RunStarted
from apps.runs.flows.registry import FLOWS, Flow
from apps.runs.flows.snapshot import SentBack, Size
from apps.runs.flows.stages import fixes
from apps.runs.models import Attachment, Run
from apps.runs.options import Options, ReviewMode, RunIn, Settings
from apps.runs.repositories import delivery, offers
from apps.runs.repositories.schemas import DeliveryState
from apps.runs.review import diffs
from apps.runs.schemas import NoteIn
from apps.runs.steps.kinds import Taker
from apps.runs.steps.outputs import Category
from apps.runs.team import staff
from apps.runs.team.personas import RunSeat

# In bytes: what a review's prompt needs besides its part of the diff, and the smallest part that is worth reading.
AROUND_A_PART, SMALLEST_PART = 5000, 2000
# The fields of a run's input that are columns of the run, and not among its settings.
GIVEN = {"flow", "objective", "diff", "text", "budget", "base", "base_commit"}


def start(actor: Agent, spec: RunIn, *, references: Sequence[str] = ()) -> Run:
    """`references` are lines for its commit message and its pull request."""
    actor.require(Rank.WORKER, "start a run")
    with changing(actor) as change:
        named = (
            None if spec.agents is None else roster.all_named(list(change.hive.agents.present()), spec.agents, "agents")
        )
        if unfit := [agent.name for agent in named or () if not agent.has(Rank.WORKER)]:
            raise BadInput(
                "observer_cannot_work",
                f"agents: {', '.join(unfit)} may only read. Leave them out, or raise their rank.",
            )
        options = spec.model_dump(mode="json", include=set(Options.model_fields))
        files = spec.attachments or []
        listed = [{"name": file.name, "bytes": file.size} for file in files]
        own = {"references": list(references), "warnings": spec.warnings, "attachments": listed}
        board = create(
            change,
            actor,
            options | {"dimensions": options["dimensions"] or FLOWS[spec.flow].dimensions or None},
            own | {"dimensions_named": bool(spec.dimensions)},
            **spec.model_dump(include=GIVEN),
            repository=spec.repository or offers.only_repository(change.hive, FLOWS[spec.flow], change.now),
            named_agents=None if named is None else [agent.id for agent in named],
        )
        Attachment.objects.bulk_create(Attachment(run=board.run, name=file.name, text=file.text) for file in files)
        engine.settle(change, board)
    return board.run


def send_back(actor: Agent, reference: str | UUID, note: NoteIn) -> Run:
    """Starts a linked run that gets the note and what the first one found. One that made a change carries it on."""
    actor.require(Rank.QUEEN, "send a run back")
    with changing(actor) as change:
        earlier = _finished(change, find_run(actor, reference))
        in_the_base = earlier.run.delivery in delivery.IN_BASE
        board = _successor(change, earlier, None if in_the_base else _carried(earlier))
        notes.add(change, actor, board.run, note)
        engine.settle(change, board)
    return board.run


def recheck(actor: Agent, reference: str | UUID) -> Run:
    """Starts a linked run that judges the same change on today's base. It has no writer unless the change fails."""
    actor.require(Rank.QUEEN, "recheck a run")
    with changing(actor) as change:
        earlier = _finished(change, old := find_run(actor, reference))
        if old.delivery in delivery.IN_BASE:
            raise Conflict("already_merged", f"{old.label} is merged already, as {old.merged['commit'][:12]}.")
        if (later := delivery.last_successor(old)) != old:
            raise Conflict("sent_back", f"The work of {old.label} goes on in {later.label}. Recheck that run.")
        if old.diff_erased:
            raise Conflict("diff_erased", f"A text was erased from the diff of {old.label}. Send it back instead.")
        if not (carried := _carried(earlier)):
            remedy = "Send it back" if earlier.flow.plans else "For a review, run “hivecenter gate” again"
            raise Conflict("nothing_to_recheck", f"The agents of {old.label} made no change to carry over. {remedy}.")
        carried.recheck, carried.written_on = True, _base_of_change(earlier)
        board = _successor(change, earlier, carried)
        notes.carry_over(old, board.run)
        engine.settle(change, board)
    return board.run


def _finished(change: Change, run: Run) -> Board:
    if run.active:
        raise Conflict("run_active", f"{run.label} has not finished. Send it a note, or stop it first.")
    if run.diff_erased and run.diff:
        raise Conflict("diff_erased", f"A text was erased from the diff of {run.label}. Submit the change again.")
    return Board(change.hive, run, change.now)


def _successor(change: Change, earlier: Board, carried: SentBack | None) -> Board:
    old = earlier.run
    inherited = {name: getattr(old, name) for name in (*GIVEN, "repository")}
    own: dict[str, Any] = {name: old.settings.get(name, []) for name in ("references", "attachments")}
    own["dimensions_named"] = earlier.settings.dimensions_named
    if carried:
        # A change that had only a critic is now reviewed, by as few agents as that run needed.
        small = earlier.small or earlier.settings.review == ReviewMode.CRITIC
        own |= {"earlier_authors": _writers(earlier), "small": small, "review": ReviewMode.GATE.value}
    if earlier.flow.plans:
        inherited["base_commit"] = _base_of_change(earlier) if carried and not carried.recheck else None
    inherited["named_agents"] = None if old.settings.get("seats_by_default") else old.named_agents
    previous = carried.model_dump(mode="json") if carried else _account_of(earlier)
    # The first starter stays the author, so that sending back does not let it review its own change.
    board = create(change, old.starter, old.settings, own, **inherited, follows=old, previous=previous)
    if carried and old.delivery == DeliveryState.PULL_REQUEST_OPEN:  # The linked run's change goes to that request.
        where = {"head": old.merged.get("head") or old.merged["commit"], "problem": None}
        board.run.merged, old.merged = old.merged | where | {"unpushed": True, "rounds": 0}, None
        board.run.save(update_fields=["merged"])
        delivery.refresh(board)
    old.blocked = False
    old.save(update_fields=["blocked", "merged"])
    delivery.refresh(earlier)
    about_run(change, old, RunSentBack(successor=board.run.label))
    return board


def _base_of_change(board: Board) -> str | None:
    """The commit that the run's diff applies to. A recheck that failed or was stopped may not have moved the diff."""
    carried, move = board.run.previous or {}, board.steps.get(fixes.MOVE_KEY)
    moved = move and move.output and not move.output["error"]
    if carried.get("written_on") and not moved and carried["diff"] == results.of(board).diff:
        return carried["written_on"]
    return board.run.base_commit


def _account_of(earlier: Board) -> dict[str, Any]:
    result, verdict = results.of(earlier), earlier.run.verdicts.order_by("id").last()
    return {
        "run": earlier.run.label,
        "summary": verdict and verdict.summary,
        "blocked_by": verdict and verdict.reasons,
        "findings": [finding.brief for finding in (*result.findings, *result.sealed_findings) if finding.is_open],
        "work": result.merged_text,
        "diff": None if earlier.run.diff_erased else result.diff,
    }


def _carried(earlier: Board) -> SentBack | None:
    """What is still open goes along, and so does a safety finding that no human has cleared."""
    run, result = earlier.run, results.of(earlier)
    if run.diff_erased or not (earlier.flow.plans and result.diff):
        return None
    blocks, findings = list(run.blocks.order_by("number")), [*result.findings, *result.sealed_findings]
    waived = {label for block in blocks if block.waived_by for label in block.findings}
    return SentBack(
        run=run.label,
        diff=result.diff,
        work=result.synthesis or result.merged_text,
        blocked_by=[block.text for block in blocks if not block.waived_by],
        findings=[
            finding.model_copy(update={"round": 0})
            for finding in findings
            if finding.id not in waived and (finding.is_open or finding.category == Category.SAFETY)
        ],
        finding_count=max((int(finding.id[1:]) for finding in findings), default=0),
        failed_checks=[check.brief for check in result.latest_checks if not check.passed],
    )


def _writers(earlier: Board) -> list[str]:
    making = (step for step in earlier.steps.values() if step.type.taker == Taker.MAKER and step.output)
    return sorted({*(earlier.settings.earlier_authors or ()), *(step.agent_name or "" for step in making)})


def create(change: Change, starter: Agent, options: dict[str, Any], own: dict[str, Any], **fields: Any) -> Board:
    """`own` are settings that neither its options nor its hive give. The caller settles the run."""
    models = [
        endpoints.named(name) for name in dict.fromkeys([options["model"], *(options.get("models") or ())]) if name
    ]
    hive, flow = change.hive, FLOWS[fields["flow"]]
    from_hive = {
        "trigger_paths": hive.policy.trigger_paths,
        "queen_type": hive.queen_type,
        "protocol": hive.policy.council_protocol,
        "violations_block": hive.policy.violations_block,
        "part_chars": diffs.PART_CHARS,
        "small_limits": vars(Size(hive.policy.small_change_lines, hive.policy.small_change_files)),
        "awaits_checker": bool(flow.dimensions) and not options.get("checks"),
    }
    run = Run.objects.create(
        hive=change.hive,
        number=change.next_number("run"),
        settings={name: options[name] for name in options.keys() & Options.model_fields.keys()} | from_hive | own,
        starter=starter,
        starter_name=starter.name,
        created_at=change.now,
        swept_at=change.now,
        **fields,
    )
    board = Board(change.hive, run, change.now)
    staff.staff_at_start(change, board)
    _fit_parts(board, models)
    about_run(change, run, RunStarted(flow=run.flow))
    return board


def _fit_parts(board: Board, models: Sequence[Endpoint]) -> None:
    """Any agent of the run may get any part of a diff, so each part fits the smallest window among them."""
    if not board.flow.dimensions:
        return
    models = [*models, *Endpoint.objects.filter(id__in={agent.endpoint_id for agent in board.team.values()})]
    rooms = [room * 3 // 4 - AROUND_A_PART for model in models if (room := windows.room(model))]
    if rooms and min(rooms) < diffs.PART_CHARS:
        board.settings.part_chars = max(SMALLEST_PART, min(rooms))
        board.save_settings()


@dataclass(frozen=True)
class Preview:
    seats: list[RunSeat]
    warnings: list[str]
    # If every answer is valid at the first try. Unknown for a flow whose steps depend on a plan or on findings.
    calls: int | None
    most_calls: int


def preview(actor: Agent, spec: RunIn) -> Preview:
    """Starts the run and takes that back, so the seats and any refusal are exactly those of a real start."""
    with transaction.atomic():
        settings = Settings.model_validate(start(actor, spec).settings)
        transaction.set_rollback(True)
    seats = len(settings.seating)
    # Each seat gives an opening, its rebuttals and a ballot. One call sums up, and one frames an open question.
    calls = {Flow.COUNCIL: seats * (2 + settings.rounds) + 1 + settings.open, Flow.DECISION: seats}
    return Preview(settings.seating, settings.warnings, calls.get(spec.flow), spec.budget.model_calls)  # type: ignore[call-overload]
