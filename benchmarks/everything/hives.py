"""A hive of any size. Scripted agents play one part of it through the product, and SQL multiplies that part's rows."""

from itertools import islice
from typing import Any

from django.db.models import Field

from apps.archives.catalogue import TABLES
from apps.hives.models import Agent, Hive
from apps.memory.models import SearchRow
from benchmarks.everything.subjects import OFFER, Subjects
from benchmarks.harness import fill
from benchmarks.recall import notes
from tests.support.runs import claim
from tests.support.server import Server, eventually

# A usual hive has 10 parts, each with 500 entries, 20 runs and 3 agents.
USUAL, ENTRIES, AGENTS = 10, 500, 3
DAYS = 28
POLICY = {
    # Nothing lapses, starts or is consolidated by itself while the calls are timed.
    **{"lease_seconds": 86_400, "max_active_items": 1, "stale_after_seconds": 10**8, "max_pinned": 1000},
    **{"daily_usd": 10**6, "daily_tokens": 10**12},
}
KINDS = ["fact"] * 6 + ["decision", "result", "result", "error"]
# These have one row for a hive, an agent or a day.
SINGLE = ("agents", "records", "ruflo_hive", "ruflo_workers", "spending", "note_origins")
MULTIPLIED = [*(table.model for table in TABLES if table.name not in SINGLE), SearchRow]
COUNTERS = {table.model: table.counter or table.model.__name__.lower() for table in TABLES}
# In every UUID, a copy puts its number in place of the first four digits, and a version that no original has.
UUID, MARK = r"[0-9a-f]{4}([0-9a-f]{4}-[0-9a-f]{4}-)[0-9a-f]([0-9a-f]{3}-[0-9a-f]{4}-)", "@@@@"
SERIALS_IN_A_PART = 10**5
COLUMNS = "SELECT column_name FROM information_schema.columns WHERE table_name = %s AND is_generated = 'NEVER'"


def grown(server: Server, parts: int, mock_url: str = "") -> Subjects:
    hive = server.owner.new_hive(slug="team", policy=POLICY, max_agents=1000)
    hive.agent("lead", rank="queen", quota=10**9)
    agents = hive.workers(parts * AGENTS - 1, quota=10**9)
    for agent in agents:
        agent.offer = OFFER
        claim(agent)
    subjects = Subjects(server, hive, agents[:4])
    _play_a_part(subjects, agents)
    _wait_for_the_index(subjects)
    _multiply(subjects, parts)
    subjects = Subjects(server, hive, agents[:4], mock_url)
    _wait_for_the_index(subjects)
    subjects.database.execute("VACUUM ANALYZE")  # As autovacuum does within a minute.
    hive.get("/recall", q="billing")  # The web process reads its search index.
    return subjects


def _wait_for_the_index(subjects: Subjects) -> None:
    eventually(lambda: not subjects.row("SELECT 1 FROM memory_searchrow WHERE NOT filed"), 600)


def _play_a_part(subjects: Subjects, agents: list[Any]) -> None:
    """Of its 20 runs, one is under way, one is blocked and one waits to be merged."""
    hive, teams = subjects.hive, [agents[first : first + 4] for first in range(0, 24, 4)]
    subjects.crew, unwritten = agents[24:28], notes()
    subjects.item()
    eventually(lambda: subjects.play(until="work"))
    for number in range(20 - 1):
        subjects.crew = teams[number % len(teams)]
        written = islice(unwritten, ENTRIES // 20)
        fill(subjects.crew[0], (_entry(note, number + place) for place, note in enumerate(written)))
        subjects.crew[1].get("/briefing")
        if number == 0:
            subjects.blocked()
        elif number % 6 == 0:
            subjects.council()
        else:
            run = _started(subjects, number)
            subjects.play()
            if number > 1:
                hive.post(f"/runs/{run}/merge")
                subjects.play()
    for _ in range(5):
        subjects.decision()
        hive.post(f"/permissions/{subjects.permission()}/approve")
    subjects.item(after=[subjects.item()])
    for make in (subjects.proposed_item, subjects.dropped_item, subjects.disputed, subjects.retracted):
        make()
    subjects.question()
    subjects.conflict()


def _started(subjects: Subjects, number: int) -> str:
    """Most runs are those of items. Release 0.2.0 cannot start an item by hand, so its limit is raised for a moment."""
    if number % 3 == 2:
        return subjects.run()
    hive, item = subjects.hive, subjects.item()
    if hive.attempt(f"/backlog/{item}/start").status == 404:
        hive.patch(policy={"max_active_items": 2})
    run = eventually(lambda: hive.get(f"/backlog/{item}")["run_label"])
    hive.patch(policy={"max_active_items": 1})
    return run


def _entry(note: dict[str, object], number: int) -> dict[str, object]:
    content = f"{note['content']} It was seen on host {number}."
    kind, tags = KINDS[number % len(KINDS)], [f"topic-{number % 20}"]
    return {"kind": kind, "content": content, "tags": tags, "ttl_seconds": 10**8 if kind == "error" else None}


def _multiply(subjects: Subjects, parts: int) -> None:
    """The parts are spread over four weeks. The tables are read as they are, so this suits an earlier release too."""
    database, gap = subjects.database, f"interval '{DAYS * 86_400 // parts} seconds'"
    with database.transaction():
        [counters] = subjects.row("SELECT counters FROM hives_hive FOR UPDATE")
        database.execute("SET LOCAL session_replication_role = replica")  # No trigger and no foreign key has to run.
        database.execute("CREATE TEMP TABLE sentences (place serial PRIMARY KEY, content text)")
        with database.cursor().copy("COPY sentences (content) FROM STDIN") as copy:
            for note in islice(notes(), parts * counters["entry"]):
                copy.write_row([note["content"]])
        for model in MULTIPLIED:
            table = model._meta.db_table
            if not (columns := [name for (name,) in database.execute(COLUMNS, [table])]):
                continue
            fields = {field.column: field for field in model._meta.concrete_fields}
            past = [name for name in columns if _is_past(fields.get(name))]
            if past:
                earlier = ", ".join(f"{name} = {name} - {parts - 1} * {gap}" for name in past)
                database.execute(f"UPDATE {table} SET {earlier}")
            values = [
                f"given.{name} + part * {gap}" if name in past else _in_a_copy(name, fields.get(name), counters)
                for name in columns
            ]
            database.execute(
                f"""
                WITH marked AS MATERIALIZED (
                    SELECT regexp_replace(to_jsonb({table})::text, '{UUID}', '{MARK}\\18\\2', 'g') AS row FROM {table}
                )
                INSERT INTO {table} ({", ".join(f'"{name}"' for name in columns)}) SELECT {", ".join(values)}
                FROM generate_series(1, {parts - 1}) AS part, marked, jsonb_populate_record(
                    NULL::{table}, replace(marked.row, '{MARK}', lpad(to_hex(part), 4, '0'))::jsonb
                ) AS given ORDER BY part
                """
            )
            if "id" in fields and fields["id"].get_internal_type() == "BigAutoField":
                database.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), {parts * SERIALS_IN_A_PART})")
        scaled = "SELECT jsonb_object_agg(key, value::bigint * %s) FROM jsonb_each_text(counters)"
        database.execute(f"UPDATE hives_hive SET counters = ({scaled})", [parts])


def _is_past(field: Field | None) -> bool:
    names = ("at", "created_at", "finished_at", "closed_at", "changed_at", "observed_at", "renewed_at")
    return field is not None and field.name in names


def _in_a_copy(column: str, field: Field | None, counters: dict[str, int]) -> str:
    given = f'given."{column}"'
    if field is None:
        return given
    label = f"{field.model.__name__}.{column}"
    if column in ("number", "seq") or label == "Item.position":
        return f"{given} + part * {counters.get(COUNTERS.get(field.model, 'entry'), 0)}"
    if field.related_model not in (Hive, Agent) and (
        (field.target_field if field.is_relation else field).get_internal_type() == "BigAutoField"
    ):
        return f"{given} + part * {SERIALS_IN_A_PART}"
    fresh = f"(SELECT content FROM sentences WHERE place = given.number + part * {counters['entry']})"
    return {
        "Entry.content": f"CASE WHEN given.author_id IS NULL THEN {given} ELSE {fresh} END",
        "Entry.key": f"{given} || '-' || part",
        "Entry.ordinal": f"{given} + part * {counters['entry']}",
        "SearchRow.filed": "false",
        "SearchRow.changed": "pg_current_xact_id()::text::bigint",
    }.get(label, given)
