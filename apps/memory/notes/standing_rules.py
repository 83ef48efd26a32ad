"""A team's standing rules: what was learned from the files in which coding agents look for their instructions."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from uuid import UUID

from django.db.models import Q, QuerySet
from more_itertools import unique_everseen

from apps.hives.models import Agent
from apps.memory.entries import queries, quotes, readers
from apps.memory.models import Entry, EntryStatus
from apps.memory.notes.sources import TAG
from hivecenter.text import clip

# The files that Claude Code, Codex, opencode, Gemini CLI, Copilot and Cursor read by themselves.
FILES = (
    r"(CLAUDE|AGENTS|GEMINI)(\.local|\.override)?\.md",
    r"\.(claude|cursor)/rules/[^#]+",
    r"\.github/(copilot-instructions|instructions/[^#]+)\.md",
    r"\.cursorrules",
)
# A section's key starts with its file. A human's correction of the section keeps the key and the tag.
IN_A_RULE_FILE = Q(tags__contains=[TAG], key__iregex=f"(^|/)({'|'.join(FILES)})#")
# The first folder of a source names its repository, unless it is hidden or the path is absolute.
REPOSITORY = re.compile(r"([^/.~][^/]*)/")


@dataclass(frozen=True)
class Rules:
    text: str = ""
    entries: Collection[UUID] = ()


def among(live: QuerySet[Entry], repository: str | None) -> list[Entry]:
    """The rules for work in that repository, each once. Those of a file nearer its top come first."""
    found = live.filter(IN_A_RULE_FILE).defer("data").order_by("number")
    rules = [entry for entry in found if _applies(_file(entry), repository)]
    rules.sort(key=lambda entry: (_file(entry).count("/"), _file(entry)))
    return list(unique_everseen(rules, _substance))


def for_prompt(reader: Agent, repository: str | None, without_authors: Collection[int], max_chars: int) -> Rules:
    """The rules for work in that repository, each section whole. A file that does not fit whole is named."""
    fitting, cut = [], set()
    for entry in among(queries.live(reader).filter(queries.not_from(reader, without_authors)), repository):
        if (size := len(entry.content) + len(_file(entry)) + 50) <= max_chars:
            fitting.append(entry)
            max_chars -= size
        else:
            cut.add(_file(entry))
    told, lines = readers.tell(reader, fitting, "briefing"), []
    for heading, entries in groupby(told, _heading):
        lines += [heading, *(_line(reader, entry) for entry in entries)]
    if cut:
        lines.append(f"More standing rules found no room here. They are in {clip(', '.join(sorted(cut)), 300)}.")
    return Rules("\n".join(lines), [entry.id for entry in told])


def _file(entry: Entry) -> str:
    return (entry.key or "").partition("#")[0]


def _substance(entry: Entry) -> tuple[str, str]:
    """Teams keep copies of one file for several agents, often under another title."""
    anchor = (entry.key or "").partition("#")[2]
    return anchor, entry.content if anchor.startswith("top") else entry.content.partition("\n\n")[2] or entry.content


def _applies(file: str, repository: str | None) -> bool:
    own = REPOSITORY.match(file)
    return not (own and repository) or own[1].lower() == repository.lower()


def _heading(entry: Entry) -> str:
    who = "human" if entry.author_human else "agent"
    return f"## Standing rules, from {clip(_file(entry), 200)}, by {entry.author_name} ({who})"


def _line(reader: Agent, entry: Entry) -> str:
    """Its later lines are indented, so that none can pose as a heading or as another entry."""
    lines = filter(str.strip, quotes.masked(reader.hive, entry, entry.content).splitlines())
    status = "" if entry.status == EntryStatus.ACTIVE else f" {entry.status.upper()}:"
    return f"- [{entry.label}]{status} " + "\n  ".join(lines)
