"""Each thing in the inbox in one shape, with all that there is to read before settling it."""

from collections.abc import Iterator

from apps.backlog.items import presenting as item_views
from apps.backlog.items import progress
from apps.backlog.models import Item, ItemStatus
from apps.decisions import closing
from apps.decisions import presenting as proposal_views
from apps.decisions.ballot_box import BallotBox
from apps.decisions.schemas import ProposalOut
from apps.hives.model_calls import spending
from apps.hives.models import Agent, Hive
from apps.memory.entries import presenting as entry_views
from apps.memory.links import conflicts
from apps.memory.models import Entry
from apps.memory.schemas import ConflictOut, EntryOut
from apps.permissions.models import PermissionRequest
from apps.reports.inbox.contents import Inbox, plans_of
from apps.reports.schemas import InboxOut, Need, NeedOut
from apps.runs.models import Run, RunStatus, Verdict


def inbox(viewer: Agent, limit: int) -> InboxOut:
    closing.close_due(viewer.hive_id)
    waiting = Inbox.of(viewer)
    ballots, sign_offs = (
        proposal_views.proposals(viewer, BallotBox.of_all(rows[:limit]))
        for rows in (waiting.ballots, waiting.sign_offs)
    )
    needs = [
        *map(_permission, waiting.permissions[:limit]),
        *map(_secret, waiting.secrets[:limit]),
        *(_proposal(Need.BALLOT, proposal) for proposal in ballots),
        *(_proposal(Need.SIGN_OFF, proposal) for proposal in sign_offs),
        *_runs(viewer, list(waiting.runs.defer("diff", "text", "previous")[:limit])),
        *map(_question, entry_views.entries(viewer, waiting.questions[:limit])),
        *map(_dispute, entry_views.entries(viewer, waiting.disputes[:limit])),
        *map(_conflict, conflicts.present(viewer, waiting.conflicts)),
        *_items(viewer, list(waiting.items[:limit])),
    ]
    return InboxOut(items=needs, count=waiting.count())


def _permission(asked: PermissionRequest) -> NeedOut:
    return NeedOut(
        kind=Need.PERMISSION,
        id=str(asked.id),
        label=asked.label,
        title=asked.action,
        details=[f"Asked by {asked.asker_name}. With no answer, it is refused.", *filter(None, [asked.detail])],
        place="",
        since=asked.created_at,
        deadline=asked.deadline,
    )


def _proposal(kind: Need, proposal: ProposalOut) -> NeedOut:
    tally = ", ".join(f"{weight} {option}" for option, weight in proposal.tally.items() if weight) or "No ballot yet"
    standing = f"{tally}. It needs {proposal.required} of {proposal.total_weight}."
    return NeedOut(
        kind=kind,
        id=str(proposal.id),
        label=proposal.label,
        title=proposal.question,
        details=[
            *([] if proposal.value is None else [f"Value: {proposal.model_dump_json(include={'value'})[9:-1]}"]),
            standing if kind == Need.BALLOT else f"{proposal.headline}.",
        ],
        choices=[each.choice for each in proposal.my_choices] if kind == Need.BALLOT else [],
        place=f"decisions/{proposal.id}/",
        since=proposal.created_at,
        deadline=proposal.deadline if kind == Need.BALLOT else None,
    )


def _runs(viewer: Agent, runs: list[Run]) -> Iterator[NeedOut]:
    plans = plans_of(runs)
    verdicts = {verdict.run_id: verdict for verdict in Verdict.objects.filter(run__in=runs).order_by("id")}
    items = {item.run_id: item for item in Item.objects.filter(run__in=runs).only("run", "number", "title")}
    for run in runs:
        if run.status == RunStatus.WAITING:
            kind, subtasks = Need.PLAN, enumerate(plans.get(run.id) or (), 1)
            details = [f"{number}. {each['role']}: {each['task']}" for number, each in subtasks]
        elif run.spent_budget:
            day_spent = spending.exhausted(viewer.hive)
            kind, details = Need.DAILY_BUDGET if day_spent else Need.BUDGET, [day_spent or run.spent_budget]
        else:
            blocks = verdicts[run.id].blocks if run.id in verdicts else []
            kind, details = (
                Need.BLOCKED,
                [f"{each['label']} {each['text']}" for each in blocks if not each["waived_by"]],
            )
        if item := items.get(run.id):
            details = [
                f"It is the run of {item.label}.",
                *([run.objective] if run.objective != item.title else []),
                *details,
            ]
        yield NeedOut(
            kind=kind,
            id=str(run.id),
            label=run.label,
            title=item.title if item else run.objective,
            details=details,
            place=f"runs/{run.id}/",
            since=run.finished_at or run.created_at,
        )


def _question(entry: EntryOut) -> NeedOut:
    return _entry(Need.QUESTION, entry, entry.content, f"Asked by {entry.author}.")


def _dispute(entry: EntryOut) -> NeedOut:
    objections = (f"Disputed by {each.by}: {each.reason or 'No reason given.'}" for each in entry.objections)
    return _entry(Need.DISPUTE, entry, entry.content, *objections)


def _secret(entry: Entry) -> NeedOut:
    return _entry(Need.SECRET, entry, entry.excerpt, f"{entry.author_name} wrote what looks like: {entry.secret}.")


def _conflict(conflict: ConflictOut) -> NeedOut:
    pair = (conflict.older, conflict.newer)
    title = f"{conflict.older.label} and {conflict.newer.label} cannot both be true"
    sides = [f"{entry.label}, by {entry.author} on {entry.observed_at:%Y-%m-%d}: {entry.content}" for entry in pair]
    need = _entry(Need.CONFLICT, conflict.newer, title, *sides, *filter(None, [conflict.reason]))
    return need.model_copy(update={"id": str(conflict.id), "choices": [entry.label for entry in pair]})


def _entry(kind: Need, entry: Entry | EntryOut, title: str, *details: str) -> NeedOut:
    return NeedOut(
        kind=kind,
        id=str(entry.id),
        label=entry.label,
        title=title,
        details=list(details),
        place=f"memory/?entry={entry.label}",
        since=entry.created_at,
    )


def item_need(hive: Hive, item: Item) -> Need:
    if item.status == ItemStatus.REVIEW:
        return Need.MERGE if item.run_id and progress.mergeable(hive, item.run_id) else Need.UNMERGED_ITEM
    return Need.PROPOSED_ITEM if item.status == ItemStatus.PROPOSED else Need.BLOCKED_ITEM


def _items(viewer: Agent, items: list[Item]) -> Iterator[NeedOut]:
    for item, shown in zip(items, item_views.items(viewer.hive, items), strict=True):
        kind = item_need(viewer.hive, item)
        yield NeedOut(
            kind=kind,
            id=str(item.id),
            label=item.label,
            title=item.title,
            details=[shown.reason or "", *(item_views.terms(shown) if kind == Need.PROPOSED_ITEM else [])],
            run=shown.run_label,
            place=f"runs/{item.run_id}/" if item.run_id else f"backlog/{item.id}/",
            since=item.changed_at,
        )
