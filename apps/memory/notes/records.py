"""What a note says about itself: its status and its date, as decision records, PEPs and KEPs give them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime

from dateutil import parser as dates

from hivecenter.text import clip

# A record goes through these stages, and the furthest that it names counts, in whatever order it names them.
STAGES = (
    "proposed|draft|provisional|pending|deferred|postponed|(?:in|under) (?:review|discussion)",
    "accepted|approved|adopted|decided|active|final|implemented|implementable",
    "super[sc]eded|replaced|deprecated|obsoleted?|rejected|declined|withdrawn|abandoned|reverted|retired",
)
IN_FORCE = 1
# A clause may open with a date or with "This record was".
OPENING = r"[\W\d]*(?:this(?: \w+){0,3} (?:is|was|has been) )?(?:(?:now|later|then|but|and) )*"
STAGE = re.compile(rf"{OPENING}(?P<said>(?:part\w+ )?(?:{'|'.join(f'({each})' for each in STAGES)})\b)", re.IGNORECASE)
# In "Draft pull requests are not reviewed" the word describes something else.
STANDS_ALONE = re.compile(r"\s*(?:$|[^\w\s]|\d|(?:by|on|in|at|as|for|with|since|after|because|due)\b)", re.IGNORECASE)
NOTICE = re.compile(
    r"\W*(?:this (?:adr|record|decision|doc\w*|proposal|rfc|page)|super|"
    r"obsolete|(?:deprecated|rejected|withdrawn)[.!]?(?:$|(?<=[.!]) | in favou?r))",
    re.IGNORECASE,
)
CLAUSE = re.compile(r"(?:^|(?<=[,;(→>—–])|(?<=[.:-] ))")
CHOICES = re.compile(r"\W*[a-z]+(?:\W*,\W*[a-z]+)*(?:\W+or\W|\W*[|/]\W*[a-z]|(?:\W*,\W*[a-z]+){2}\W*$)", re.IGNORECASE)
FIELD = re.compile(r"\W*(\w[\w -]{0,30}?) ?[:=：]\s*(.*)")
DATES = ("date", "decision date", "decided", "last updated", "updated", "created", "creation date", "start date")
SUCCESSORS = ("superseded by", "superceded by", "replaced by", "obsoleted by")
NOTHING = re.compile(r"\W*(?:(?:none|n/?a|null|nil|no|nothing|tbd|not)\b.*)?", re.IGNORECASE)
ISO_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
LINK = re.compile(r"\[([^\[\]]*)\]\([^()]*\)")
DECORATION = re.compile(r"~~[^~]*~~|<(s|del)>[^<]*</\1>|</?\w+>|^\W*\[ \].*|\[[xX]\]|[*`\"']|(?<!\w)_+|_+(?!\w)")
# No header is longer than this.
LINES, WIDTH = 40, 300

Field = tuple[str, str]


@dataclass(frozen=True)
class Header:
    is_record: bool = False
    # The status as the record gives it, unless the record is in force.
    caveat: str = ""
    day: date | None = None


def plain(line: str) -> str:
    """Without its markup, and without what is struck out or not ticked."""
    return " ".join(DECORATION.sub("", LINK.sub(r"\1", line[:WIDTH])).split())


def fields(block: str) -> list[Field]:
    """Each line as a name and a value. The name is empty for a line of prose."""
    lines = [plain(line) for line in block.split("\n", LINES)[:LINES] if line.strip()]
    if len(lines) > 1 and "|" in lines[1] and not lines[1].strip("|:-> "):
        return _cells(
            [
                [cell.strip(" :") for cell in line.strip("> ").removeprefix("|").removesuffix("|").split("|")]
                for line in lines
            ]
        )
    pieces = (piece for line in lines for piece in re.split(r" [|·•] (?=[\w ]{1,30}:)", line))
    return [(found[1], found[2]) if (found := FIELD.match(piece)) else ("", piece) for piece in pieces]


def _cells(rows: list[list[str]]) -> list[Field]:
    """A table of several records, such as an index, says nothing about the file that holds it."""
    head, _, *body = rows
    across = list(zip(head, body[0], strict=False)) if len(body) == 1 else []
    if len(head) != 2 or (across and name_of(head[1]) in ("status", *DATES)):
        return across
    return [(row[0], row[1]) for row in (head, *body) if len(row) == 2]


def name_of(label: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", label.lower()))


def read(given: Sequence[Field], *, under_status: Iterable[str] = (), certain: bool = False) -> Header:
    """`under_status` has the lines under a heading "Status". `certain` says that the text has a record's headings."""
    named = {name_of(label): value for label, value in reversed(given)}
    day = next(filter(None, (day_in(named.get(name, "")) for name in DATES)), None)
    found = [each for line in under_status for each in _stages(plain(line), labelled=False)]
    for label, value in given:
        # A lone "status:" in lower case is more often a field of the team's own data.
        if name_of(label) == "status" and (label != "status" or certain or day or " by " in value):
            found += _stages(value, labelled=True)
        elif name_of(label) in SUCCESSORS:
            found += [] if NOTHING.fullmatch(value) else [(IN_FORCE + 1, f"Superseded by {value}")]
        else:
            found += _notice(f"{label}: {value}" if label.lower() not in ("", "note", "warning") else value)
    stage, said = max(found, key=lambda each: (each[0], " by " in each[1]), default=(IN_FORCE, ""))
    is_record = bool(found) or certain or bool(day and ("status" in named or under_status))
    return Header(is_record, "" if stage == IN_FORCE else clip(said, 100), day)


def _stages(value: str, *, labelled: bool) -> Iterator[tuple[int, str]]:
    if CHOICES.match(value):
        return
    for clause in CLAUSE.finditer(value):
        found = STAGE.match(value, clause.end())
        if found and ((labelled and not clause.end()) or STANDS_ALONE.match(value, found.end())):
            said = value[found.start("said") :]
            stage = next(number for number, word in enumerate(found.groups()[1:]) if word)
            yield stage, said.rstrip(". ") if "(" in said else said.rstrip(".) ")


def _notice(line: str) -> list[tuple[int, str]]:
    """A line with no label counts if it opens as "Superseded by …" or "This record is deprecated" do."""
    found = STAGE.match(line)
    return list(_stages(line, labelled=False))[:1] if found and NOTICE.match(line) else []


def day_in(value: str) -> date | None:
    """The day that a value starts with. One that can be read in two ways, such as 01/02/2024, counts as none."""
    value = value.lstrip("[( ")[:40]
    with suppress(ValueError, OverflowError):
        if found := ISO_DAY.match(value):
            return date(*map(int, found.groups()))
        if found := re.match(r".*?(?<!\d)\d{4}(?!\d)", value):
            one, other = (
                dates.parse(found[0], dayfirst=first, default=datetime(2000, 1 + first, 1, tzinfo=UTC), ignoretz=True)
                for first in (False, True)
            )
            return one.date() if one == other else None
    return None
