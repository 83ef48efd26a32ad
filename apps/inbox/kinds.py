"""Every kind of inbox item. The panel, REST, the commands and the webhooks all follow from `KINDS`."""

import shlex
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.backlog import item_list, items, progress
from apps.backlog.events import ItemAdded, ItemStatusChanged
from apps.backlog.models import CLOSED, Item, ItemStatus
from apps.decisions import outcomes, proposals
from apps.decisions.ballot_box import BallotBox, awaiting_ballot
from apps.decisions.events import AwaitingQueen, AwaitingSignOff, ProposalOpened
from apps.decisions.models import PENDING, Proposal, Seat
from apps.decisions.rules.tally import Status
from apps.hives import ledger, secrets
from apps.hives.events import CredentialFound
from apps.hives.models import Agent, Event, Secret
from apps.hives.vocabulary import HUMANS, Rank
from apps.inbox import needs
from apps.inbox.counts import of_kinds
from apps.inbox.needs import Action, Alert, InboxOut, Kind, NeedOut, need
from apps.memory import found_secrets
from apps.memory.entries import queries, read
from apps.memory.events import EntryDisputed, EntryWritten, SecretFound
from apps.memory.links import conflicts
from apps.memory.models import Entry, EntryStatus, Link
from apps.permission_requests.events import PermissionRequested
from apps.permission_requests.models import PermissionRequest
from apps.permission_requests.requests import awaiting_answer
from apps.runs import run_votes
from apps.runs.board import active_runs
from apps.runs.events import BaseFailed, RunPaused, RunWaiting, VerdictReached
from apps.runs.flows.registry import FLOWS, Flow
from apps.runs.models import BaseCheck, Run, RunStatus, RunVote, Step, StepQuestion, StepStatus, Verdict
from apps.runs.repositories import delivery, offers
from apps.runs.repositories.schemas import DeliveryState
from apps.runs.review.gate import FAILS_ON_BASE
from apps.runs.steps import questions
from apps.runs.steps.outputs import StepKind


def _says(words: str, when: Any = lambda event: True) -> Alert:
    """The words may name the event's `actor` and any field of its data."""
    return lambda event: words.format_map(event.data | {"actor": event.actor}) if when(event) else None


def _permission_requests(viewer: Agent) -> QuerySet[PermissionRequest]:
    requests = awaiting_answer(viewer.hive).select_related("step__run")
    return requests.defer("step__input", "step__prompt", "step__run__diff")


def _permissions(viewer: Agent, requests: list[PermissionRequest]) -> Iterator[NeedOut]:
    for asked in requests:
        details = [f"Asked by {asked.asker_name}. With no answer, it is refused.", asked.detail]
        actions = [
            Action(f"approve {asked.label}", "Approve", "approve-permission", "check"),
            *[Action(f"approve {asked.label} --always", "Always", "always-permission", "check")] * asked.keepable,
            Action(f"refuse {asked.label}", "Refuse", "refuse-permission", "x"),
        ]
        yield need(asked, asked.action, details, actions, place="", deadline=asked.deadline)


def _pending(viewer: Agent) -> QuerySet[Proposal]:
    return Proposal.objects.filter(hive=viewer.hive, status__in=PENDING).order_by("number")


def _seats_a_human(event: Event) -> bool:
    """A run's vote has no deadline, and its workers vote as it opens. If it then needs the queen, it says so."""
    humans = Seat.objects.filter(Q(agent=None) | Q(agent__person__isnull=False), proposal=UUID(event.subject))
    return bool(event.data["deadline"]) and humans.exists()


def _proposals(viewer: Agent, rows: list[Proposal]) -> Iterator[NeedOut]:
    runs = {
        run.awaited_id: run for run in active_runs(viewer.hive).exclude(awaited=None).only("number", "awaited", "flow")
    }
    for each in proposals.present_all(viewer, BallotBox.of_all(rows)):
        run = runs.get(each.id)
        value = "" if each.value is None else f"Value: {each.model_dump_json(include={'value'})[9:-1]}"
        if each.status == Status.AWAITING_SIGN_OFF:
            standing, choices, deadline = f"{each.headline}.", [], None
            actions = [
                Action(f"approve {each.label}", "Ratify", "ratify-proposal", "check"),
                Action(f"refuse {each.label}", "Veto", "veto-proposal", "block"),
            ]
        else:
            tally = ", ".join(f"{weight} {option}" for option, weight in each.tally.items() if weight)
            standing = f"{tally or 'No ballot yet'}. It needs {each.required} of {each.total_weight}."
            if each.casting_vote:
                standing = f"{tally or 'No ballot'}. The seats gave no winner, so the option that you choose wins."
            choices, deadline = [offered.choice for offered in each.my_choices], each.deadline
            actions = [Action(f"vote {each.label} {shlex.quote(choice)}") for choice in choices]
        subject = run and run_votes.subject(each.id)
        shown = [f"{subject.title}:\n{subject.opening}", subject.left_out] if subject else [not run and value]
        if run and subject and subject.left_out and subject.kind == "diff":
            actions.append(Action(f"diff {run.label}"))
        more = {"choices": choices, "deadline": deadline, "context": {"proposal": each, "run": run, "subject": subject}}
        yield need(each, each.question, [*shown, standing], actions, place=f"decisions/{each.id}/", **more)


def _runs(viewer: Agent, **state: Any) -> QuerySet[Run]:
    runs = Run.objects.filter(hive=viewer.hive, **state).select_related("item")
    return runs.defer("diff", "text", "previous").order_by("number")


def _run(run: Run, details: list[Any], actions: list[Action], **more: Any) -> NeedOut:
    """The run of a backlog item goes by the item's title."""
    title = run.objective
    if item := getattr(run, "item", None):
        title, details = item.title, [f"It is the run of {item.label}.", title * (title != item.title), *details]
    return need(run, title, details, actions, place=f"runs/{run.id}/", since=run.finished_at or run.created_at, **more)


def _stop(run: Run) -> Action:
    warning = f"Stop {run.label} for good? Work in progress is lost, and a stopped run cannot be resumed."
    return Action(f"cancel {run.label}", "Stop the run", "stop-run", "stop", warning)


def _send_back(run: Run) -> Action:
    note = ("text", "What to do differently", "Start the linked run")
    return Action(f"send-back {run.label} TEXT", "Send back", "send-back", "undo", asks=note, subject=str(run.id))


def _step_questions(viewer: Agent, rows: list[StepQuestion]) -> Iterator[NeedOut]:
    runs = _runs(viewer).in_bulk([row.run_id for row in rows])
    for row in rows:
        run = runs[row.run_id]
        about = f"{item.label}: {item.title}" if (item := getattr(run, "item", None)) else run.excerpt
        actions = [Action(f"answer {row.label} {text}") for text in (*map(shlex.quote, row.options), "TEXT")]
        actions += [Action(f"cancel {run.label}")] * viewer.is_queen
        more = {"kind": "question", "choices": row.options, "run": run.label, "context": {"notes": row.notes}}
        details = [f"Asked by {row.asker_name} in {run.label}, which waits for the answer.", about]
        yield need(row, row.text, details, actions, place=f"runs/{run.id}/", **more)


def _planned_runs(viewer: Agent) -> QuerySet[Run]:
    """A run that waits for a vote or an answer is left out, because its proposal or question is in the inbox."""
    return _runs(viewer, status=RunStatus.WAITING, awaited=None).exclude(steps__status=StepStatus.WAITING)


def _waits_on_plan(event: Event) -> bool:
    return not (event.data.get("proposal") or event.data.get("on_question"))


def _plans(viewer: Agent, runs: list[Run]) -> Iterator[NeedOut]:
    steps = Step.objects.filter(run__in=runs, kind=StepKind.PLAN, status=StepStatus.DONE).order_by("position")
    plans = dict(steps.values_list("run", "output__subtasks"))
    for run in runs:
        plan = plans.get(run.id) or ()
        approve = Action(f"approve {run.label}", "Approve plan", "approve-as-planned", "check")
        details = [f"{number}. {each['role']}: {each['task']}" for number, each in enumerate(plan, 1)]
        actions = [approve, Action(f"backlog import --plan {run.label}"), _stop(run)]
        yield _run(run, details, actions, context={"plan": plan})


def _cap_options(day: str | None) -> str:
    return "--daily-usd|--daily-tokens" if day else "--usd|--tokens|--model-calls|--minutes"


def _budgets(viewer: Agent, runs: list[Run]) -> Iterator[NeedOut]:
    day = ledger.exhausted(viewer.hive)
    variant = {"kind": "daily_budget", "heading": "Today's budget"} if day else {}
    for run, held in zip(runs, needs.caps_holding(viewer, runs), strict=True):
        actions = [Action(f"resume {run.label} {_cap_options(day)} N"), _stop(run)]
        yield _run(run, [day or run.spent_budget], actions, context={"run": run, "caps": held}, **variant)


def _held_after_vote(viewer: Agent) -> QuerySet[Run]:
    """Whoever votes expects the run to go on. One that its budget has paused is in the inbox for that."""
    held = Q(status=RunStatus.PAUSED) | Q(status=RunStatus.RUNNING, hive__paused=True)
    # A pause sets `swept_at`, and so does the end of a wait. A council has only its summing-up left after its vote.
    since = Q(proposal__closed_at__gte=OuterRef("swept_at")) | Q(
        run__flow=Flow.COUNCIL, proposal__closed_at__isnull=False
    )
    voted = RunVote.objects.filter(since, run=OuterRef("id"))
    return _runs(viewer, spent_budget=None).filter(held, Exists(voted))


def _held_runs(viewer: Agent, runs: list[Run]) -> Iterator[NeedOut]:
    hive_paused = viewer.hive.paused
    for run, caps in zip(runs, needs.caps_holding(viewer, runs), strict=True):
        paused = run.status == RunStatus.PAUSED
        words = f"{run.why_held(hive_paused=hive_paused)} Its vote has closed, and it goes on once you resume it."
        cap = paused and (caps.day or caps.own)
        actions = [Action(f"resume {run.label}{f' {_cap_options(caps.day)} N' if cap else ''}")] * paused
        context = {"run": run, "caps": caps, "words": words, "paused": paused, "capped": bool(cap)}
        yield _run(run, [words, cap], [*actions, *[Action("resume")] * hive_paused], context=context)


def _blocked_runs(viewer: Agent, runs: list[Run]) -> Iterator[NeedOut]:
    verdicts = {verdict.run_id: verdict for verdict in Verdict.objects.filter(run__in=runs).order_by("id")}
    for run in runs:
        blocks = [f"{each['label']} {each['text']}" for each in verdicts[run.id].blocks if not each["waived_by"]]
        carries_over = FLOWS[run.flow].plans and not run.diff_erased
        may_recheck = carries_over and any(FAILS_ON_BASE in each for each in blocks)
        why = ("reason", "Why it may pass", f"Waive all {len(blocks)}" if len(blocks) > 1 else "Waive")
        actions = [
            _send_back(run),
            *[Action(f"recheck {run.label}", "Recheck", "recheck")] * may_recheck,
            Action(f"waive {run.label} REASON", "Waive with reason", "waive", asks=why),
            Action(f"dismiss {run.label}", "Leave it blocked", "dismiss-run"),
        ]
        yield _run(run, blocks, actions)


def _undelivered(viewer: Agent) -> QuerySet[Run]:
    """The run of an open item is left out, because the item is in the inbox."""
    runs = delivery.needing_human(viewer.hive).filter(Q(item=None) | Q(item__status__in=CLOSED))
    return runs.select_related("item").defer("diff", "text", "previous", "result").order_by("number")


def _undelivered_runs(viewer: Agent, runs: list[Run]) -> Iterator[NeedOut]:
    for run in runs:
        label = run.label
        if run.delivery == DeliveryState.MERGED:
            actions = [Action(f"revert {label}"), Action(f"dismiss {label}", "Leave it merged", "dismiss-run")]
            yield _run(run, [run.delivery_reason], actions, kind="unreverted_run", heading="Not reverted")
            continue
        again = [Action(f"diff {label}"), Action(f"merge {label}"), _send_back(run)]
        leave = Action(f"dismiss {label}", "Leave it unmerged", "dismiss-run")
        yield _run(run, [run.delivery_reason], [_stop(run)] if run.active else [*again, leave])


def _broken_bases(viewer: Agent, rows: list[BaseCheck]) -> Iterator[NeedOut]:
    for row in rows:
        about = SimpleNamespace(id=row.repository, label=row.repository, created_at=row.since)
        remedy = "No change is to blame. Its items wait until you commit a fix, unless you start one yourself."
        printed = [f"$ {check['command']}\n{check['output'][-2000:]}".rstrip() for check in row.failed]
        actions = [Action("backlog start ITEM"), Action("recheck RUN")]
        context = {"remedy": remedy, "printed": printed}
        yield need(about, offers.base_headline(row), [remedy, *printed], actions, place="backlog/", context=context)


def _entry(entry: Any, title: str, details: list[Any], actions: list[Action], **more: Any) -> NeedOut:
    more.setdefault("context", {"entry": entry})
    return need(entry, title, details, actions, place=f"memory/?entry={entry.label}", **more)


def _secrets(viewer: Agent, rows: list[Entry]) -> Iterator[NeedOut]:
    for row, entry in zip(rows, read.present_all(viewer, rows), strict=True):
        actions = [Action(f"erase-secret {entry.label}"), Action(f"dismiss {entry.label}")]
        yield _entry(entry, row.excerpt, [f"{entry.author} wrote what looks like: {row.secret}."], actions)


def _credentials(viewer: Agent, rows: list[Secret]) -> Iterator[NeedOut]:
    for row in rows:
        title = f"What looks like a secret ({row.kind}) was found in {row.place}"
        details = [row.excerpt, "Erasing does not make it safe again, so have it replaced too."]
        actions = [Action(f"erase-secret {row.label}"), Action(f"dismiss {row.label}")]
        yield need(row, title, details, actions, place="", kind="secret", heading="Credential")


def _asks_humans(event: Event) -> bool:
    return event.data["kind"] == "question" and HUMANS in event.data["to"]


def _questions(viewer: Agent, rows: list[Entry]) -> Iterator[NeedOut]:
    for entry in read.present_all(viewer, rows):
        dismiss = Action(f"retract {entry.label}", "Dismiss", "retract-entry", "x")
        actions = [Action(f"answer {entry.label} TEXT"), *[dismiss] * viewer.is_queen]
        yield _entry(entry, entry.content, [f"Asked by {entry.author}."], actions)


def _disputed(viewer: Agent) -> QuerySet[Entry]:
    """An entry that is being voted on is left out, because its proposal is in the inbox."""
    disputed = queries.visible(viewer).filter(queries.unexpired(timezone.now()), status=EntryStatus.DISPUTED)
    return disputed.exclude(id__in=_pending(viewer).exclude(settles=None).values("settles")).order_by("number")


def _disputes(viewer: Agent, rows: list[Entry]) -> Iterator[NeedOut]:
    for entry in read.present_all(viewer, rows):
        objections = [f"Disputed by {each.by}: {each.reason or 'No reason given.'}" for each in entry.objections]
        warning = f"Retract {entry.label}? Everyone who read it is told, and you cannot undo that."
        actions = [
            Action(f"keep {entry.label}", "Keep", "restore-entry"),
            Action(f"correct {entry.label} TEXT"),
            Action(f"retract {entry.label}", "Retract", "retract-entry", "x", warning if entry.sources else ""),
            Action(f"put-to-vote {entry.label}", "Put to a vote", "put-to-vote"),
        ]
        yield _entry(entry, entry.content, objections, actions)


def _conflicts(viewer: Agent, links: list[Link]) -> Iterator[NeedOut]:
    for conflict in conflicts.present(viewer, links):
        pair = (conflict.older, conflict.newer)
        old, new = (entry.label for entry in pair)
        sides = [f"{each.label}, by {each.author} on {each.observed_at:%Y-%m-%d}: {each.content}" for each in pair]
        keeping = [f"keep {new} --over {old}", f"keep {old} --over {new}"]
        keeping += [f"keep {old} --beside {new}"] * all(each.status != EntryStatus.SUPERSEDED for each in pair)
        yield _entry(
            conflict.newer,
            f"{old} and {new} {'cannot' if conflict.found_by == 'model' else 'may not'} both be true",
            [*sides, conflict.reason],
            [*map(Action, keeping), Action(f"put-to-vote {old} --against {new}")],
            id=str(conflict.id),
            choices=[old, new],
            context={"conflict": conflict, "sides": pair, "may_settle": True},
        )


def item_need(viewer: Agent, item: Item) -> str:
    if item.status == ItemStatus.REVIEW:
        return progress.inbox_kind(item.run)
    return "proposed_item" if item.status == ItemStatus.PROPOSED else "blocked_item"


def _item_alert(event: Event) -> str | None:
    """A run that ends as blocked has said so itself. Of the items that one import proposes, only the first is told."""
    states = {"proposed": "is proposed", "review": "waits to be merged", "blocked": "is blocked"}
    status = event.data["status"]
    if status not in states or not (item := items.needing_human(event.hive).filter(id=event.subject).first()):
        return None
    if status == "review" and progress.inbox_kind(item.run) == "unconfirmed_item":
        states[status] = "may not be done"
    same_moment = Item.objects.filter(hive=event.hive_id, status=status, changed_at=event.at)
    return "" if same_moment.exclude(id=event.subject).exists() else f"{event.data['label']} {states[status]}"


def _items(viewer: Agent, rows: list[Item]) -> Iterator[NeedOut]:
    for row, item in zip(rows, item_list.items(viewer.hive, rows), strict=True):
        name, label, run = item_need(viewer, row), item.label, item.run_label
        drop, send_back = f"backlog drop {label}", f"send-back {run} TEXT"
        heading, *commands = {
            "proposed_item": ("Proposed", f"approve {label}", f"refuse {label}"),
            "blocked_item": ("Blocked", f"backlog retry {label}", drop),
            "merge": ("To merge", f"diff {run}", f"merge {run}", send_back, drop),
            "unconfirmed_item": ("Is it done?", f"backlog done {label}", send_back, drop),
            "unmerged_item": ("Not merged", f"backlog done {label}", send_back, drop),
        }[name]
        if row.run and row.run.delivery in (DeliveryState.REFUSED, DeliveryState.PULL_REQUEST_CLOSED):
            heading, commands = "Not merged", [*commands[:-1], f"backlog retry {label}", drop]
        elif row.run and row.run.delivery == DeliveryState.PULL_REQUEST_OPEN:
            heading, commands = "Pull request", [send_back, drop]
        details = [item.reason, *(item_list.terms(item) if name == "proposed_item" else [])]
        place = f"runs/{row.run_id}/" if row.run_id else f"backlog/{row.id}/"
        more = {"kind": name, "heading": heading, "run": run, "place": place, "since": row.changed_at}
        with_form = {send_back: _send_back(row.run)} if row.run and not row.run.active else {}
        actions = [with_form.get(command) or Action(command) for command in commands]
        yield need(item, item.title, details, actions, **more)


# The most urgent comes first.
KINDS = [
    Kind(
        "permission", "Permission", "agent", _permissions, _permission_requests, note="Words for the agent",
        alerts={PermissionRequested: _says("{actor} asks for permission")},
    ),
    Kind(
        "secret", "Credential", "block", _secrets, found_secrets.awaiting, Rank.ADMIN,
        alerts={SecretFound: _says("{label} seems to hold a credential ({secret})")},
    ),
    Kind(
        "credential", "Credential", "block", _credentials, secrets.awaiting, Rank.ADMIN,
        alerts={CredentialFound: _says("{label} looks like a credential ({secret})")},
    ),
    Kind(
        "ballot", "Your vote", "queen", _proposals,
        lambda viewer: awaiting_ballot(viewer).order_by("-awaits_queen", "deadline"), Rank.WORKER, human=False,
        alerts={
            ProposalOpened: _says("{label} is open for a human's vote", _seats_a_human),
            AwaitingQueen: _says("{label} waits for the queen's vote"),
        },
    ),
    Kind(
        "sign_off", "Sign-off", "vote", _proposals,
        lambda viewer: _pending(viewer).filter(status=Status.AWAITING_SIGN_OFF), note="Why",
        alerts={AwaitingSignOff: _says("{label} needs a sign-off")},
    ),
    Kind(
        "step_question", "Question", "ask", _step_questions, lambda viewer: questions.awaiting_answer(viewer.hive),
        Rank.WORKER,
    ),
    Kind(
        "plan", "Plan", "runs", _plans, _planned_runs,
        alerts={RunWaiting: _says("The plan of {label} needs approval", _waits_on_plan)},
    ),
    Kind(
        "budget", "Budget", "pause", _budgets,
        lambda viewer: _runs(viewer, status=RunStatus.PAUSED, spent_budget__isnull=False),
        alerts={RunPaused: lambda event: event.data["cause"].rstrip(".") if event.data.get("needs_human") else None},
    ),
    Kind("held", "Paused", "pause", _held_runs, _held_after_vote),
    Kind(
        "base", "Broken base", "block", _broken_bases, lambda viewer: offers.failing_bases(viewer.hive),
        alerts={BaseFailed: _says("The checks of {repository} fail on {base}")},
    ),
    Kind(
        "blocked", "Blocked", "vote", _blocked_runs, lambda viewer: _runs(viewer, blocked=True), shows_work=True,
        alerts={VerdictReached: _says("{label} ended as blocked", lambda event: event.data["outcome"] == "blocked")},
    ),
    Kind("unmerged_run", "Not merged", "block", _undelivered_runs, _undelivered, shows_work=True),
    Kind(
        "question", "Question", "ask", _questions, lambda viewer: queries.open_questions(viewer.hive), Rank.WORKER,
        alerts={EntryWritten: _says("{actor} asks", _asks_humans)},
    ),
    Kind(
        "dispute", "Disputed", "flag", _disputes, _disputed, note="Reason",
        alerts={EntryDisputed: _says("{actor} disputes {label}")},
    ),
    Kind("conflict", "Conflict", "flag", _conflicts, conflicts.awaiting, picks=True),
    Kind(
        "item", "Item", "runs", _items, lambda viewer: item_list.for_showing(items.needing_human(viewer.hive)),
        alerts={ItemAdded: _item_alert, ItemStatusChanged: _item_alert}, shows_work=True,
    ),
]  # fmt: skip


def counts(viewer: Agent) -> list[tuple[Kind, int]]:
    """The kinds of which anything waits, the most urgent first."""
    own = [kind for kind in KINDS if kind.is_for(viewer)]
    return [(kind, count) for kind, count in zip(own, of_kinds(viewer, own), strict=True) if count]


def inbox(viewer: Agent, limit: int) -> InboxOut:
    outcomes.close_due(viewer.hive_id)
    waiting = counts(viewer)
    items = [item for kind, _ in waiting for item in kind.items(viewer, kind.query(viewer)[:limit])]
    return InboxOut(items=items, count=sum(count for _, count in waiting))
