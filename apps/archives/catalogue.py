"""What an archive holds, and what it leaves out. Every model is in one list or the other."""

from typing import Any, Literal

from apps.archives.tables import (
    AgentName,
    Attempt,
    CitedBlock,
    ControlState,
    Counters,
    Object,
    Preview,
    StrategyAsSpelt,
    Table,
    as_given,
    whole,
)
from apps.backlog.models import ItemStatus
from apps.backlog.schemas import Cron, ItemIn, Priority
from apps.core.fields import Amount, Positive, Seconds, Share, TimeZone
from apps.decisions.models import BallotStatus
from apps.decisions.rules import tally
from apps.hives.policy import Policy, WritePolicy
from apps.hives.schemas import RoleName, Slug
from apps.hives.vocabulary import Kind, QueenType, Rank, Strategy, Topology
from apps.memory.links.topics import Likeness
from apps.memory.models import EntryStatus, Pin, Progress, Relation
from apps.memory.schemas import Objection
from apps.permission_requests.models import PermissionStatus
from apps.runs.flows.script import RunResult
from apps.runs.flows.snapshot import MergeRequest, ModeChange, NamedBallot, Question
from apps.runs.models import RunStatus, StepStatus
from apps.runs.options import Budget, DoneWhen, FlowName, Settings
from apps.runs.repositories.schemas import DeliveryState, Merged, Reverted
from apps.runs.review import gate
from apps.runs.schemas import KindName
from apps.runs.steps.outputs import Subtask
from hivecenter.step_log import LogKind

FORMAT, VERSION = "hivecenter", 1

SECRET = "a secret, or a way in"
DERIVED = "derived from what is archived, and made again on import"
SERVERS = "the server's own"

# Audiences, such as `agent:12`.
SCOPES = "scopes"
# Any string that is the id of something in the archive, or ends in `/` and one.
MENTIONS = "mentions"

HIVE = Table(
    "hive",
    "hives.Hive",
    via="id",
    shapes={
        "slug": Slug,
        "topology": Topology,
        "strategy": Strategy,
        "queen_type": QueenType,
        "policy_departures": as_given(Policy),
        "control_state": ControlState,
        "counters": Counters,
    },
    without={"id": SERVERS, "paused": SERVERS, "archived_at": SERVERS, "paused_by_archiving": SERVERS},
)
AGENTS = Table(
    "agents",
    "hives.Agent",
    shapes={"name": AgentName, "rank": Rank, "role": RoleName, "write_policy_given": as_given(WritePolicy)},
)
ENTRIES = Table(
    "entries",
    "memory.Entry",
    shapes={
        "kind": Kind,
        "status": EntryStatus,
        "pin": Pin,
        "former_pin": Pin,
        "objections": list[whole(Objection)],  # type: ignore[misc]
        "confidence": Share,
        "ttl_seconds": Seconds,
        "data": Any,
    },
    ids={"confirmed_by": "agents", "cited_by": "agents"},
    without={"fingerprint": DERIVED, "claim": DERIVED},
)
# The server's own entries also name runs and proposals. What an agent wrote stays word for word.
IN_SERVER_ENTRIES = {"key": MENTIONS, "data": MENTIONS}
RUFLO_HIVE = Table("ruflo_hive", "mcp.RufloHive", shapes={"consensus": StrategyAsSpelt})
RUFLO_WORKERS = Table("ruflo_workers", "mcp.RufloWorker", via="agent__hive")

TABLES = (
    AGENTS,
    ENTRIES,
    Table("note_origins", "memory.NoteOrigin"),
    Table("tellings", "memory.Telling", via="entry__hive"),
    # Release 0.2.0 also wrote `alike`, which the import then replaces.
    Table(
        "links",
        "memory.Link",
        shapes={"likeness": Literal[*map(str, Likeness), "alike"], "relation": Relation},
        without={"changed": DERIVED, "bearing": DERIVED},
    ),
    Table(
        "consolidations",
        "memory.Consolidation",
        shapes={"status": Progress, "preview": list[Preview]},
        ids={"preview.audience": SCOPES, "preview.sources": MENTIONS},
    ),
    Table(
        "proposals",
        "decisions.Proposal",
        shapes={
            "strategy": Strategy,
            "preset": tally.Preset,
            "status": tally.Status,
            "round_seconds": Seconds,
            "value": Any,
        },
    ),
    Table("seats", "decisions.Seat", via="proposal__hive"),
    Table("votes", "decisions.Vote", via="proposal__hive", shapes={"standing": BallotStatus}),
    Table(
        "runs",
        "runs.Run",
        shapes={
            "flow": FlowName,
            "merge_requests": list[whole(MergeRequest)],  # type: ignore[misc]
            "questions": list[whole(Question)],  # type: ignore[misc]
            "merged": whole(Merged),
            "reverted": whole(Reverted),
            "delivery": DeliveryState,
            "result": whole(RunResult),
            "status": RunStatus,
            "settings": whole(Settings),
            "budget": whole(Budget),
            "approved_plan": list[whole(Subtask)],  # type: ignore[misc]
            "mode_changes": list[ModeChange],
            "mode": QueenType,
            "previous": Object,
            "running_seconds": Amount,
        },
        ids={"named_agents": "agents", "temporary_agents": "agents"},
        without={"refusing": SERVERS, "cooling": SERVERS},
    ),
    Table("attachments", "runs.Attachment", via="run__hive"),
    Table(
        "steps",
        "runs.Step",
        via="run__hive",
        shapes={
            "kind": KindName,
            "role": RoleName,
            "status": StepStatus,
            "input": Object,
            "output": Object,
            "lineage": list[Attempt],
        },
        ids={"lineage.agent_id": "agents", "last_note": "notes", "input": MENTIONS},
        without={"claim_key": SERVERS},
    ),
    Table("questions", "runs.StepQuestion", shapes={"notes": Any}, counter="question"),
    Table("logs", "runs.LogEntry", via="run__hive", shapes={"kind": LogKind}),
    Table("divisions", "runs.RunVote", via="run__hive"),
    Table(
        "records",
        "runs.Record",
        via="agent__hive",
        without=dict.fromkeys(
            ("waits_until", "claimed_at", "abilities", "repositories", "rests_until", "rest_reason"), SERVERS
        ),
    ),
    Table("notes", "runs.Note", via="run__hive"),
    Table("deliveries", "runs.Delivery", via="note__run__hive"),
    Table("blocks", "runs.Block", shapes={"rule": gate.Rule}),
    Table("verdicts", "runs.Verdict", shapes={"blocks": list[CitedBlock], "dissent": list[NamedBallot]}),
    Table("permissions", "permissions.PermissionRequest", shapes={"status": PermissionStatus}, counter="permission"),
    Table("schedules", "backlog.Schedule", shapes={"cron": Cron, "time_zone": TimeZone, "item": whole(ItemIn)}),
    Table(
        "items",
        "backlog.Item",
        shapes={"status": ItemStatus, "priority": Priority, "run_options": Object, "done_when": DoneWhen},
    ),
    Table("item_runs", "backlog.ItemRun", via="item__hive"),
    Table("dependencies", "backlog.Dependency", via="item__hive"),
    Table("evidence", "reports.Evidence"),
    RUFLO_HIVE,
    RUFLO_WORKERS,
    Table("spending", "hives.Spending"),
    Table("charges", "hives.Charge"),
    Table(
        "events",
        "hives.Event",
        shapes={"seq": Positive, "data": Object},
        ids={"subject": MENTIONS, "data": MENTIONS},
    ),
)

# By model, or by app for all of its models.
LEFT_OUT = {
    "hives.Token": SECRET,
    "hives.Secret": SECRET,
    "hives.LoginLink": SECRET,
    "hives.Person": SECRET,
    "sessions": SECRET,
    "people": SECRET,
    "webhooks": SECRET,
    "memory.SearchRow": DERIVED,
    "memory.ShardFault": SERVERS,
    "hives.Receipt": SERVERS,
    "hives.Undo": SERVERS,
    "runs.BaseCheck": "a worker reports it anew at each start",
    "backlog.AutoMerge": "an admin's leave, which a copy must be given anew",
    "connections": SERVERS,
    "llm": SERVERS,
    "evals": SERVERS,
    "ops": SERVERS,
    "auth": SERVERS,
    "contenttypes": SERVERS,
}
