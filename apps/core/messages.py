"""What the server says, in two wordings: a program's, which names fields and routes, and a person's, which does not.

A `Message` is a string in a person's words, so whatever stores it, joins it or puts it on a page gets those. REST, MCP
and the commands ask for `api`. Only a `Term` differs between the two. Text is never parsed, so a quotation stays whole.
"""

from dataclasses import dataclass
from typing import Self

# What a person calls a field, where that is not its name with spaces for underscores.
LABELS = {
    "after": "waits for",
    "approve_plan": "approve the plan first",
    "base_url": "base URL",
    "context_tokens": "context window",
    "cron": "schedule",
    "daily_tokens": "tokens a day",
    "daily_usd": "USD a day",
    "glob": "paths",
    "input_usd_per_million": "price of tokens read",
    "key_env": "variable that holds the key",
    "max_agents": "most workers",
    "output_usd_per_million": "price of tokens written",
    "policy_departures": "settings",
    "q": "search",
    "slug": "short name",
    "timeout_seconds": "seconds to wait",
    "ttl_seconds": "lifetime",
    "url": "address",
    "usd": "USD",
    "write_policy_given": "write policy",
    # These are parts of an archive.
    "divisions": "votes in runs",
    "item_runs": "runs of items",
    "note_origins": "learned files",
    "tellings": "records of who read an entry",
}
# A form is flat, so these say nothing to a person when something stands inside them.
WRAPPERS = ("policy", "write_policy", "run_options", "budget", "item")
# People choose the keys of these.
MAPPINGS = ("personas", "trigger_paths")


@dataclass(frozen=True)
class Link:
    """Where the panel has the remedy. An address is inside the hive unless it starts with a slash."""

    title: str
    address: str


@dataclass(frozen=True)
class Term:
    """A part that a program's user and a person in the panel know by different words."""

    api: str
    words: str = ""
    # This term opens a line about the field at this path, so a form can show that line beside the field.
    field: str | None = None


class Message(str):
    parts: tuple[str | Term | Link, ...]

    def __new__(cls, *parts: str | Term | Link) -> Self:
        flat = tuple(each for part in parts for each in (part.parts if isinstance(part, Message) else [part]))
        words = (each.words if isinstance(each, Term) else each for each in flat if not isinstance(each, Link))
        message = super().__new__(cls, "".join(words).rstrip(" "))
        message.parts = flat
        return message

    def __str__(self) -> Self:
        """The text of an exception that holds a message is then still that message."""
        return self

    @property
    def api(self) -> str:
        said = (each for each in self.parts if not isinstance(each, Link))
        return "".join(each.api if isinstance(each, Term) else each for each in said)

    @property
    def links(self) -> list[Link]:
        return list(dict.fromkeys(each for each in self.parts if isinstance(each, Link)))

    @property
    def fields(self) -> list[str | None]:
        """For each line, the path of the field that it opens with."""
        fields: list[str | None] = [None]
        for index, part in enumerate(self.parts):
            if isinstance(part, Term) and part.field and Message(*self.parts[:index])[-1:] in ("", "\n"):
                fields[-1] = part.field
            fields += [None] * Message(part).count("\n")
        return fields


def label(*path: str) -> str:
    """The path `entries`, `3`, `observed_at` is "Entries, number 4, observed at"."""
    words = []
    for depth, (outer, name) in enumerate(zip(("", *path), path, strict=False), 1):
        if outer in MAPPINGS:
            words.append(f"“{name}”")
        elif name.isdecimal():
            words.append(f"number {int(name) + 1}")
        elif name not in WRAPPERS or depth == len(path):
            words.append(LABELS.get(name, name.replace("_", " ")))
    return (text := ", ".join(words))[:1].upper() + text[1:]


def about(path: str, *parts: str | Term | Link) -> Message:
    """A line about one field."""
    return Message(Term(f"{path}: ", f"{label(*path.split('.'))}: ", path), *parts)


def mention(field: str) -> Term:
    """A field that a sentence mentions."""
    return Term(f"`{field}`", f"“{label(field)}”")


def literal(text: str) -> Term:
    """A command or a value, which everybody types as it stands."""
    return Term(f"`{text}`", f"“{text}”")


AGENTS = Link("Open Agents", "agents/")
HIVES = Link("See your hives", "/hives/")
BUDGET = Link("Open the daily budget", "settings/general/#budget")
HIVE_SETTINGS = Link("Open the hive's settings", "settings/general/")
MEMORY_SETTINGS = Link("Open the memory settings", "settings/memory/")
MODELS = Link("Open Models", "settings/providers/")
