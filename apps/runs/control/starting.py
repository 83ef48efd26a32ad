"""Start a run, or send a finished one back."""

from typing import Any
from uuid import UUID

from apps.hives.agents import roster
from apps.hives.errors import BadInput, Conflict
from apps.hives.events.changes import Change, changing
from apps.hives.model_calls import endpoints
from apps.hives.models import Agent
from apps.hives.vocabulary import Rank
from apps.runs import engine, queries
from apps.runs.board import Board
from apps.runs.control import notes
from apps.runs.events import about_run
from apps.runs.flows import review
from apps.runs.flows.index import FLOWS
from apps.runs.models import Run
from apps.runs.schemas import NoteIn, Options, RunIn
from apps.runs.team import staffing


def start(actor: Agent, spec: RunIn) -> Run:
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
        board = _create(
            change,
            actor,
            options | {"dimensions": options["dimensions"] or FLOWS[spec.flow].dimensions or None},
            **spec.model_dump(include={"flow", "objective", "diff", "text", "budget"}),
            named_agents=None if named is None else [agent.id for agent in named],
        )
        engine.settle(change, board)
    return board.run


def send_back(actor: Agent, reference: str | UUID, note: NoteIn) -> Run:
    """Starts a linked run that gets the note and what the first one found."""
    actor.require(Rank.QUEEN, "send a run back")
    with changing(actor) as change:
        old = queries.find(actor, reference)
        if old.active:
            raise Conflict("run_active", f"{old.label} has not finished. Send it a note, or stop it first.")
        script, verdict = Board(change.hive, old, change.now).script(), old.verdicts.order_by("id").last()
        previous = {
            "run": old.label,
            "summary": verdict and verdict.summary,
            "blocked_by": verdict and verdict.reasons,
            "findings": review.unrefuted(script),
            "work": script.merged_text,
            "diff": script.diff,
        }
        inherited = {name: getattr(old, name) for name in ("flow", "objective", "diff", "text", "budget")}
        inherited["named_agents"] = None if old.settings.get("seats_by_default") else old.named_agents
        # The first starter stays the author, so that sending back does not let it review its own change.
        board = _create(change, old.starter, old.settings, **inherited, follows=old, previous=previous)
        notes.add(change, actor, board.run, note)
        old.blocked = False
        old.save(update_fields=["blocked"])
        about_run(change, "run.sent_back", old, successor=board.run.label)
        engine.settle(change, board)
    return board.run


def _create(change: Change, starter: Agent, options: dict[str, Any], **fields: Any) -> Board:
    if options["model"]:
        endpoints.named(options["model"])
    hive = change.hive
    from_hive = {
        "trigger_paths": hive.policy.trigger_paths,
        "queen_type": hive.queen_type,
        "protocol": hive.policy.council_protocol,
    }
    run = Run.objects.create(
        hive=change.hive,
        number=change.next_number("run"),
        settings={name: options[name] for name in options.keys() & Options.model_fields.keys()} | from_hive,
        starter=starter,
        starter_name=starter.name,
        created_at=change.now,
        swept_at=change.now,
        **fields,
    )
    board = Board(change.hive, run, change.now)
    staffing.staff_at_start(change, board)
    about_run(change, "run.started", run, flow=run.flow)
    return board
