"""The places of one hive that hold an erasure's target, and the list of every column that holds text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from django.apps import apps
from django.db import connection, models
from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL
from more_itertools import chunked, map_reduce

from apps.decisions.models import Proposal
from apps.erasing.copies import MARK, Copies, Span, merged, without
from apps.erasing.targets import IDENTITIES, ORIGINS, Provenance, Target
from apps.hives.models import Event, Hive, Numbered, Receipt
from apps.memory.events import EntryEvent
from apps.memory.models import Entry
from apps.memory.schemas import ENTRY_TEXT
from apps.runs.models import LogEntry
from hivecenter.step_log import STREAMED

# By model: the columns with text that people, agents or models wrote, and then those with only the server's own words,
# names and hashes. A model that leads to its hive by foreign keys needs no more than its line here.
COLUMNS: dict[str, tuple[str, str]] = {
    "hives.Hive": (
        "name policy_departures",
        "slug topology strategy queen_type control_state counters dismissed_secrets",
    ),
    "hives.Secret": ("credential place excerpt", "kind digest"),
    "hives.Agent": ("persona write_policy_given", "name rank role group"),
    "hives.Event": ("data", "type actor subject audience"),
    "hives.Receipt": ("body", "caller key request_digest"),
    "hives.Undo": ("updates", ""),
    "hives.Spending": ("failure", ""),
    "hives.Charge": ("", "agent model"),
    "memory.Entry": (
        " ".join([*ENTRY_TEXT, "session objection objections"]),
        "kind author_name to audience status objector pin pinned_by former_pin secret",
    ),
    "memory.Link": ("reason", "likeness bearing relation"),
    "memory.NoteOrigin": ("name marks", ""),
    "memory.Telling": ("", "via"),
    "memory.Consolidation": ("preview detail", "status trigger requested_by model"),
    "decisions.Proposal": (
        "question value type options winner reason",
        "proposer_name strategy preset advisory_reason status absent_at_close closed_by",
    ),
    "decisions.Seat": ("", "name"),
    "decisions.Vote": ("choice rationale", "relayed_by standing"),
    "runs.Run": (
        "objective diff text settings previous approved_plan mode_changes base branch "
        " merge_requests merged reverted set_aside delivery_reason result questions",
        "flow starter_name mode repository base_commit delivery status spent_budget budget refusing cooling",
    ),
    "runs.Step": (
        "title input lineage prompt progress output cause cut",
        "key kind role verifies seat status agent_name claim_key",
    ),
    "runs.StepQuestion": ("text options diff notes answer", "asker_name answered_by"),
    "runs.LogEntry": ("text", "kind"),
    "runs.Attachment": ("name text", ""),
    "runs.RunVote": ("", "key"),
    "runs.Record": ("rest_reason", "abilities repositories"),
    "runs.BaseCheck": ("failed", "repository base commit"),
    "runs.Note": ("text", "author to"),
    "runs.Delivery": ("", "agent"),
    "runs.Block": ("text waiver", "rule findings diff_sha256 waived_by"),
    "runs.Verdict": ("winner summary dissent blocks notes checks", "outcome absent dimensions diff_sha256"),
    "permissions.PermissionRequest": ("action detail reason", "asker_name status closed_by"),
    "connections.ConnectedSession": ("", "key program repository given_with"),
    "backlog.Item": (
        "title objective done_when run_options reason",
        "repository team_key source source_url closes status",
    ),
    "backlog.Schedule": ("item skipped", "cron time_zone"),
    "backlog.AutoMerge": ("", "repository allowed_by"),
    "reports.Evidence": ("", "model"),
    "webhooks.Webhook": ("name", "url topics secret panel_url announced"),
    "webhooks.Delivery": ("body attempts", "status"),
    "mcp.RufloHive": ("", "queen_alias consensus"),
    "mcp.RufloWorker": ("", "role type voter retry_of"),
}

# JSON whose members' names are free text too.
FREE_FORM = {("memory.Entry", "data"), ("decisions.Proposal", "value")}

SERVERS = "the server's own, and no hive writes there"
# By model, or by app for all of its models.
LEFT_OUT = {
    "memory.SearchRow": "made again from the entry",
    "memory.ShardFault": SERVERS,
    "hives.Token": SERVERS,
    "hives.LoginLink": SERVERS,
    "hives.Person": SERVERS,
    **dict.fromkeys(("sessions", "people", "llm", "evals", "ops", "auth", "contenttypes"), SERVERS),
}

# The server's own names for the members of JSON. Any other name, such as an option in a tally, is somebody's text.
MEMBER = re.compile(r"[a-z_]+")
# How much is kept on each side of a match. It is far more than is shown, so that a credential beside it gets masked.
AROUND = 2400
BATCH = 50


@dataclass
class Matches:
    """The matches in one column of one row: their count, and the first with the text around it."""

    count: int
    before: str
    text: str
    after: str


@dataclass
class Row:
    model: Any
    key: Any
    # Such as "M-12" and "pinned decision".
    name: str
    what: str
    erased: dict[str, Matches] = field(default_factory=dict)
    alike: dict[str, Matches] = field(default_factory=dict)
    # The new values of the columns that change.
    cleaned: dict[str, Any] = field(default_factory=dict)
    # The run that it is or belongs to, and the diffs in it that change.
    run_id: Any = None
    diffs: set[str] = field(default_factory=set)


class Scan:
    """Reads the whole hive without its lock. `again` then reads only what was found, and what was written since."""

    def __init__(self, hive: Hive, target: Target) -> None:
        self.hive, self.target = hive, target
        with connection.cursor() as cursor:
            # Every write that the scan may miss belongs to this transaction or a later one.
            cursor.execute("SELECT pg_snapshot_xmin(pg_current_snapshot())::xid::text")
            self._horizon = cursor.fetchone()[0]
        self._counters = Hive.objects.values_list("counters", flat=True).get(id=hive.id)
        target.trace(rows_of(hive, Entry), rows_of(hive, Proposal))
        # By log entry: its parts of the copies that were streamed into several. Erased ones come first, then alike.
        self._pieces: tuple[dict[int, list[Span]], ...] = ({}, {})
        self._find_pieces(rows_of(hive, LogEntry))
        self.rows = [row for model in _searched() for row in self._read(model, self._suspects(rows_of(hive, model)))]

    def again(self, hive: Hive) -> list[Row]:
        """Call this under the hive's lock. It locks the rows too, since prompts and deliveries bypass that lock."""
        self.hive, found = hive, []
        self.target.trace(self._recent(Entry), self._recent(Proposal))
        # Another erasure may have moved the parts that were found.
        known_logs = rows_of(hive, LogEntry).filter(pk__in=self._pieces[0]).values_list("step", flat=True)
        steps = {*known_logs, *self._recent(LogEntry).values_list("step", flat=True)}
        self._find_pieces(LogEntry.objects.filter(step__in=steps))
        for model in _searched():
            known = [row.key for row in self.rows if row.model is model and row.erased]
            keys = dict.fromkeys([*known, *self._suspects(self._recent(model))])
            found += [row for row in self._read(model, keys, lock=True) if row.erased]
        return found

    def _find_pieces(self, log: QuerySet[LogEntry]) -> None:
        target = self.target
        erased = Copies(target.anywhere.texts | target.alike.texts) if target.everywhere else target.anywhere
        self._pieces = _pieces_in(log, erased), _pieces_in(log, Copies() if target.everywhere else target.alike)

    def _recent(self, model: Any) -> QuerySet[Any]:
        """The two largest tables are narrowed by an index, and the others by a look at each row's header."""
        rows = rows_of(self.hive, model)
        if model is Event:
            return rows.filter(seq__gt=self._counters.get("event", 0))
        if model is Entry:
            touched = self._recent(Event).filter(type__in=EntryEvent.names()).values_list("subject", flat=True)
            return rows.filter(Q(number__gt=self._counters.get("entry", 0)) | Q(pk__in=list(touched)))
        written = RawSQL(f"age({_table(model)}.xmin) <= age(%s::xid)", [self._horizon], BooleanField())
        return rows.filter(pk__in=list(rows.filter(written).values_list("pk", flat=True)))

    def _suspects(self, rows: QuerySet[Any]) -> list[Any]:
        patterns = _patterns(self.target.probes)
        tests = [f"{_as_text(rows.model, name)} LIKE ANY(%s)" for name in _columns(rows.model)]
        holds = RawSQL(f"({' OR '.join(tests)})", [patterns] * len(tests), BooleanField())
        found = list(_in_order(rows.filter(holds)).values_list("pk", flat=True))
        return sorted(set(found).union(*self._pieces)) if rows.model is LogEntry else found

    def _read(self, model: Any, keys: Iterable[Any], *, lock: bool = False) -> Iterator[Row]:
        parents = [name for name in ("run", "proposal") if _has(model, name)]
        besides = [name for name in (*IDENTITIES, *ORIGINS, "number", "kind", "pin", "run_id") if _has(model, name)]
        # Django cannot lock rows whose first column is a composite key, so the key comes last.
        wanted = dict.fromkeys([*_columns(model), *besides, *(f"{name}__number" for name in parents), "pk"])
        for batch in chunked(keys, BATCH):
            rows = _in_order(model.objects.filter(pk__in=batch))
            for stored in (rows.select_for_update(no_key=True, of=["self"]) if lock else rows).values(*wanted):
                row = Row(model, stored["pk"], *_title(model, stored, parents))
                row.run_id = stored.get("run_id", stored["pk"] if model._meta.label == "runs.Run" else None)
                provenance = self.target.provenance(stored, Provenance.NONE)
                for column in _columns(model):
                    # Two keys must not become one.
                    mark = f"[erased {self.hive.last_seq}]" if (model, column) == (Entry, "key") else MARK
                    pieces = [each.get(row.key, ()) if model is LogEntry else () for each in self._pieces]
                    _Cleaner(self.target, row, column, mark, *pieces).clean(stored[column], provenance)
                if row.erased or row.alike:
                    yield row


@dataclass
class _Cleaner:
    """Takes the target out of one column's value, and notes on the row what it took and what it left."""

    target: Target
    row: Row
    column: str
    mark: str
    # Its parts of copies that go on in other rows.
    pieces: Sequence[Span]
    pieces_alike: Sequence[Span]

    def clean(self, value: Any, provenance: Provenance) -> None:
        if encoded := self.row.model is Receipt and value is not None:
            with suppress(ValueError):
                value = json.loads(value)
        free_form = (self.row.model._meta.label, self.column) in FREE_FORM
        cleaned = self._value(value, self.column, provenance, free_form)
        if self.column in self.row.erased:
            self.row.cleaned[self.column] = json.dumps(cleaned) if encoded else cleaned

    def _value(self, value: Any, name: str, provenance: Provenance, free_form: bool) -> Any:
        if isinstance(value, str):
            return self._text(value, name, provenance)
        if isinstance(value, list):
            return [self._value(item, name, provenance, free_form) for item in value]
        if isinstance(value, dict):
            return self._members(value, provenance, free_form)
        if free_form and str(value) in self.target.anywhere.forms:
            return self._text(str(value), name, provenance)
        return value

    def _members(self, members: dict[str, Any], provenance: Provenance, free_form: bool) -> dict[str, Any]:
        if not free_form:
            provenance = self.target.provenance(members, provenance)
        cleaned: dict[str, Any] = {}
        for name, item in members.items():
            # A receipt repeats an entry's data, or a proposal's value.
            repeated = self.row.model is Receipt and name in ("data", "value")
            if repeated and provenance == Provenance.OWN and item is not None:
                self._note(self.row.erased, "", [(0, 0)])
                item = None
            new_name = self._text(name, "", provenance) if free_form or not MEMBER.fullmatch(name) else name
            while new_name != name and (new_name in cleaned or new_name in members):
                new_name += "'"
            cleaned[new_name] = self._value(item, name, provenance, free_form or repeated)
        return cleaned

    def _text(self, text: str, name: str, provenance: Provenance) -> str:
        spans = merged([*self.target.spans(text, name, provenance), *self.pieces])
        cleaned = without(text, spans, self.mark)
        self._note(self.row.erased, text, spans)
        self._note(self.row.alike, cleaned, self.target.look_alikes(cleaned, name))
        self._note(self.row.alike, text, () if spans else self.pieces_alike)
        if spans and name == "diff":
            self.row.diffs.add(text)
        return cleaned

    def _note(self, noted: dict[str, Matches], text: str, spans: Sequence[Span]) -> None:
        if spans:
            (start, end), later = spans[0], spans[1:] if noted is self.row.erased else []
            after = without(text[end:], [(first - end, last - end) for first, last in later])
            first = Matches(0, text[max(0, start - AROUND) : start], text[start:end][:AROUND], after[:AROUND])
            noted.setdefault(self.column, first).count += len(spans)


def _pieces_in(log: QuerySet[LogEntry], copies: Copies) -> dict[int, list[Span]]:
    """What was streamed is cut into entries wherever it paused, so a step's entries of one kind are read as one."""
    if not (copies.forms and log.exists()):
        return {}
    log, found = log.filter(kind__in=STREAMED), []
    joined = r"regexp_replace(string_agg(text, '' ORDER BY position), '\s+', '', 'g')"
    sql, values = log.values("step", "kind", "text", "position").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT step, kind FROM ({sql}) log GROUP BY step, kind HAVING {joined} LIKE ANY(%s)",
            [*values, _patterns(copies.piece_probes)],
        )
        suspects = cursor.fetchall()
    for step, kind in suspects:
        keys, texts = zip(*log.filter(step=step, kind=kind).order_by("position").values_list("pk", "text"), strict=True)
        found += [(keys[index], span) for index, span in copies.in_pieces(texts)]
    return map_reduce(found, itemgetter(0), itemgetter(1), merged)


def _patterns(probes: Iterable[str]) -> list[str]:
    return [f"%{connection.ops.prep_for_like_query(probe)}%" for probe in probes]


def path_to_hive(model: Any) -> str:
    """The shortest lookup from a model to its hive. It prefers foreign keys that are never null."""
    paths = [("", model)]
    for path, reached in paths:
        if reached is Hive:
            return f"{path}id"
        keys = [field for field in reached._meta.concrete_fields if field.is_relation and path.count("__") < 4]
        required = [field for field in keys if not field.null]
        paths += [(f"{path}{field.name}__", field.related_model) for field in required or keys]
    raise LookupError(f"No foreign key leads from {model._meta.label} to a hive.")


def rows_of(hive: Hive, model: Any) -> QuerySet[Any]:
    ours = Q(**{path_to_hive(model): hive.id})
    if model is Receipt:  # Those of release 0.1.0 name no hive.
        members = hive.agents.values_list("id", "person")
        ours |= Q(
            hive=None, caller__in=[f"person:{person}" if person else f"agent:{agent}" for agent, person in members]
        )
    return model.objects.filter(ours)


def _title(model: Any, stored: dict[str, Any], parents: Sequence[str]) -> tuple[str, str]:
    """A row's name and kind. They hold only numbers and the server's own words, and so never what is erased."""
    what = str(model._meta.verbose_name)
    if model is Entry:
        what = f"pinned {stored['kind']}" if stored["pin"] else stored["kind"]
    elif "kind" in stored:
        what = f"{stored['kind']} {what}"
    if issubclass(model, Numbered):
        return f"{model.PREFIX}-{stored['number']}", what
    for parent in parents:
        if number := stored[f"{parent}__number"]:
            return f"{model._meta.get_field(parent).related_model.PREFIX}-{number}", what
    return (f"Event {stored['pk'][1]}" if model is Event else what.capitalize()), what


def _searched() -> list[Any]:
    """Entries come first, and the log and the receipts last, which is the order in which places are shown."""
    found = [apps.get_model(label) for label, (searched, _) in COLUMNS.items() if searched]
    return sorted(found, key=lambda model: (model is not Entry, model in (Event, Receipt)))


def _in_order(rows: QuerySet[Any]) -> QuerySet[Any]:
    return rows.order_by("number" if issubclass(rows.model, Numbered) else "pk")


def _columns(model: Any) -> list[str]:
    return COLUMNS[model._meta.label][0].split()


def _has(model: Any, name: str) -> bool:
    return any(name in (each.name, each.attname) for each in model._meta.concrete_fields)


def _table(model: Any) -> str:
    return connection.ops.quote_name(model._meta.db_table)


def _as_text(model: Any, name: str) -> str:
    field = model._meta.get_field(name)
    column = f"{_table(model)}.{connection.ops.quote_name(field.column)}"
    return column if isinstance(field, models.TextField | models.CharField) else f"to_jsonb({column})::text"
