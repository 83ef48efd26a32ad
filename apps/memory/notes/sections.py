"""Cut a Markdown file into sections that each make sense alone."""

import re
import textwrap
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from markdown_it.rules_block import StateBlock
from more_itertools import constrained_batches

from apps.core import markdown
from apps.core.errors import TooLarge
from apps.memory.notes import records
from apps.memory.notes.records import Header
from hivecenter.text import clip, composed

# A longer section is cut into parts, and a longer decision record into its sections.
LONGEST = 4000
LONGEST_ANCHOR = 60
# A heading with nothing under it makes no section, so there may be more of those.
MAX_SECTIONS, MAX_HEADINGS = 2000, 4000
# Lists and quotations are taken apart down to this depth, and below it they are cut as prose is.
DEEPEST = 4
FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n((?:#.*\n)*[\w-]+[ \t]*[:=].*\n(?:.*\n)*?)?(?:\1|\.\.\.)[ \t]*\n")
FRONT_FIELD = re.compile(r"^([\w-]+)[ \t]*[:=](?:[ \t]*\n[ \t]*- )?(.*)", re.MULTILINE)
# What stands under these headings describes the record above them.
ABOUT_THE_RECORD = re.compile(r"(?:current |decision )?status|date|meta ?(?:data)?|document (?:info\w*|control)")
CODE = ("fence", "code_block")
CODE_OR_COMMENT = re.compile(r"`+|<!--")
TARGET = r"(?:\((?:[^()]|\([^()]*\))*+\)|\[[^\[\]\n]*\])"
IMAGE = re.compile(rf"\[(?:!\[[^\[\]]*\]{TARGET}?|<img\s[^<>]*>)\]{TARGET}|!\[[^\[\]]*\]{TARGET}")
LAYOUT = re.compile(
    r"</?(?:a|b|br|center|details|div|h[1-6r]|img|p|picture|source|span|su[bp]|summary)(?:[\s/][^<>]*)?>"
)
ORNAMENT = re.compile(rf"{IMAGE.pattern}|<(?:a|img)\s[^<>]*>|</a>")
# A table of contents, or a row of links such as those to a README's translations.
CONTENTS = re.compile(r"(?:[-*+\d.\s]*+\[[^\[\]]*\]\(#[^()]*\))++\s*")
LINK_ROW = re.compile(rf"(?:\[[^\[\]]*\]{TARGET}|[\w*]++)(?:\s*+[|·•]\s*+(?:\[[^\[\]]*\]{TARGET}|[\w*]++))++")
SENTENCE_END = re.compile(r"(?<=[.!?][ \n])(?<!e\.g\. )(?<!i\.e\. )(?![a-z])|(?<=[。！？])")


@dataclass(frozen=True)
class Block:
    kind: str
    text: str
    # The lines of the file that it comes from, counted from 0.
    lines: range
    # Where the items of a list start, counted from its first line.
    items: Sequence[int] = ()
    # What stands between it and the block before it.
    gap: str = "\n\n"


@dataclass(frozen=True)
class Section:
    # Names it within its file, and stays the same while its headings do.
    anchor: str
    # Its heading, after those above it.
    title: str
    body: str
    lines: Sequence[int]
    # The date that the file gives it, and whether that is the date of a decision record.
    day: date | None
    in_record: bool

    @property
    def content(self) -> str:
        return f"{self.title}\n\n{self.body}" if self.title else self.body


@dataclass
class Chapter:
    """A heading with all that stands under it. The file itself is the chapter of level 0."""

    level: int
    words: str
    blocks: list[Block] = field(default_factory=list)
    chapters: list["Chapter"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return records.name_of(self.words)

    def whole(self) -> list[Block]:
        inner = [block for each in self.chapters for block in each.with_heading()]
        return [*self.blocks, *inner]

    def with_heading(self) -> list[Block]:
        blocks = self.whole()
        return [Block("heading", f"{'#' * self.level} {self.words}", range(0)), *blocks] if blocks else []


def split(text: str) -> list[Section]:
    text = composed(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff").replace("\xa0", " "))) + "\n"
    front = FRONT_MATTER.match(text)
    fields = {name.title(): _unquoted(value) for name, value in FRONT_FIELD.findall(front[2] or "")} if front else {}
    top = _outline("\n" * front[0].count("\n") + text[front.end() :] if front else text)
    file_title = clip(fields.get("Title", ""), 120)
    sections, taken = [], Counter[str]()
    for path, header, blocks in _passages(top, [], Header(), list(fields.items())):
        headings = [clip(each.words, 120) for each in path if each.words]
        above = [file_title] if file_title and file_title not in headings else []
        # The file's title stands above every section, and so tells none from another.
        naming = [each for each in path if each.level > 1] or path
        name = "/".join(_slug(each.words) for each in naming)[-LONGEST_ANCHOR:] or "top"
        for part in _parts(blocks):
            taken[name] += 1
            body, number = _joined(part), taken[name]
            title = [
                " › ".join([*above, *headings]),
                f"(part {number})" if number > 1 and (above or headings) else "",
                # Read alone, the decision of a record that was superseded would pass for a current one.
                f"(Status: {header.caveat})" if header.caveat else "",
            ]
            anchor, lines = f"{name}~{number}" if number > 1 else name, [n for each in part for n in each.lines]
            sections.append(Section(anchor, " ".join(filter(None, title)), body, lines, header.day, header.is_record))
            if len(sections) > MAX_SECTIONS:
                raise TooLarge("too_large", f"text: has more than {MAX_SECTIONS:,} sections. Split it.")
    return sections


def _unquoted(value: str) -> str:
    return re.sub(r"""\A["']|["']\Z""", "", value.strip(" \t"))


def _passages(
    chapter: Chapter, path: list[Chapter], above: Header, front: list[records.Field]
) -> Iterator[tuple[list[Chapter], Header, list[Block]]]:
    """The blocks under each heading. A short record stays whole, and a long one's header joins its first section."""
    if not path and len(chapter.chapters) == 1 and (not chapter.blocks or _header(chapter, front).is_record):
        # What stands above the file's only title is about the same thing.
        [only] = chapter.chapters
        yield from _passages(replace(only, blocks=[*chapter.blocks, *only.blocks]), [only], above, front)
        return
    own = _header(chapter, front)
    header = Header(own.is_record or above.is_record, own.caveat or above.caveat, own.day or above.day)
    blocks, chapters = chapter.blocks, chapter.chapters
    if own.is_record and not any(_header(each, []).is_record for each in chapters):
        if len(_joined(chapter.whole())) <= LONGEST:
            blocks, chapters = chapter.whole(), []
        elif rest := [each for each in chapters if not ABOUT_THE_RECORD.fullmatch(each.name)]:
            about = [
                block for each in chapters if ABOUT_THE_RECORD.fullmatch(each.name) for block in each.with_heading()
            ]
            first = rest[0].blocks and len(_joined([*blocks, *about])) < LONGEST // 4
            blocks, chapters = [*blocks, *about], rest
            if first:
                blocks, chapters = [], [replace(rest[0], blocks=[*blocks, *rest[0].blocks]), *rest[1:]]
    elif chapters and own.day and len(blocks) == 1 and len(records.fields(blocks[0].text)) == 1:
        blocks = [] if len(blocks[0].text) < 50 else blocks  # A line such as "Last updated: …" is no entry.
    yield path, header, blocks
    for each in chapters:
        yield from _passages(each, [*path, each], header, [])


def _header(chapter: Chapter, front: list[records.Field]) -> Header:
    if ABOUT_THE_RECORD.fullmatch(chapter.name):
        return Header()
    given, status = [*front, *_opening_fields(chapter.blocks)], []
    for each in chapter.chapters:
        if each.words.lower().startswith("status:"):
            given += records.fields(each.words)
        elif ABOUT_THE_RECORD.fullmatch(each.name):
            lines = [line for block in each.blocks[:10] if block.kind not in CODE for line in block.text.split("\n")]
            given += [("Date", records.plain(lines[0]))] if lines and each.name == "date" else []
            given += _opening_fields(each.blocks)
            status += lines[: records.LINES] if each.name.endswith("status") else []
    if records.ISO_DAY.match(chapter.words.lstrip("[")):
        given.append(("Date", chapter.words))
    names = {each.name.partition(" ")[0] for each in chapter.chapters}
    certain = "decision" in names and not names.isdisjoint(("context", "consequences"))
    return records.read(given, under_status=status, certain=certain)


def _opening_fields(blocks: Sequence[Block]) -> list[records.Field]:
    """A list, a table or code that follows prose is about what the prose is about, and not about the file."""
    found: list[records.Field] = []
    after_prose = False
    for block in blocks[:8]:
        own = records.fields(block.text)
        is_header = 2 * sum(bool(name) for name, _ in own) >= len(own)
        if block.kind in CODE:  # A PEP's header may be set as code, in a fence that names no language.
            found += own if is_header and not found and not re.match(r"[`~]+ *\w", block.text) else []
        elif block.kind in ("paragraph", "blockquote", "html_block") or (is_header and not after_prose):
            found += own
        after_prose = block.text.endswith(":") or after_prose or (block.kind == "paragraph" and not is_header)
    return found


def _outline(text: str) -> Chapter:
    path = [Chapter(0, "")]
    labels: set[str] = set()
    for block in _blocks(text):
        if block.kind[0] == "h" and block.kind[1:].isdigit():
            words = " ".join(ORNAMENT.sub("", _without_comments(block.text)).split())
            chapter, labels = Chapter(int(block.kind[1]), words[: records.WIDTH]), set()
            path = [each for each in path if each.level < chapter.level]
            path[-1].chapters.append(chapter)
            path.append(chapter)
        elif block.kind == "definition":  # The address of a link stays only beside the link.
            if block.text.lower().partition("]")[0].lstrip(" [") in labels or block.text.startswith("[^"):
                path[-1].blocks.append(block)
        elif said := _said(block):
            labels.update(re.findall(r"\[([^\[\]]+)\]", said.lower()))
            path[-1].blocks.append(replace(block, text=said))
    return path[0]


def _blocks(text: str, first_line: int = 0) -> Iterator[Block]:
    lines = [line.rstrip() for line in text.split("\n")]
    parser = markdown.parser(inline_definitions=True).enable("table").disable("inline")
    parser.block.ruler.before("table", "limit", _stop_at_too_many_headings)
    tokens = [(token, token.map[0]) for token in parser.parse(text) if token.map]
    starts = [index for index, (token, _) in enumerate(tokens) if token.level == 0]
    for index, following in zip(starts, [*starts[1:], None], strict=False):
        (token, first), last = tokens[index], tokens[following][1] if following else len(lines)
        if token.type == "heading_open":
            yield Block(token.tag, tokens[index + 1][0].content, range(0))
        elif token.type != "hr":
            block = "\n".join(lines[first:last]).rstrip()
            items = [at - first for each, at in tokens[index:following] if (each.level, each.tag) == (1, "li")]
            gap = "\n" if token.type == "definition" and first and lines[first - 1] else "\n\n"
            yield Block(token.type.removesuffix("_open"), block, _span(first_line + first, block), items, gap)


def _span(first: int, text: str) -> range:
    return range(first, first + text.count("\n") + 1)


def _said(block: Block) -> str:
    """The block without its comments. Badges, pictures, layout and navigation say nothing."""
    if block.kind in CODE:
        return block.text if block.text.strip() else ""
    text = _without_comments(block.text)
    if block.kind == "html_block" and LAYOUT.match(text.lstrip()):
        text = "\n".join(line.strip() for line in _without_markup(text).split("\n") if line.strip())
    elif block.kind == "paragraph":
        text = IMAGE.sub(lambda image: image[0].replace("\n", ""), text)
        text = "\n".join(line for line in text.split("\n") if _without_markup(line).strip())
    bare = _without_markup(text).strip()
    if (bare != text.strip() and not re.search(r"\w", bare)) or CONTENTS.fullmatch(bare):
        return ""
    return "" if "](" in bare and LINK_ROW.fullmatch(bare) else text.rstrip().strip("\n")


def _without_markup(text: str) -> str:
    return LAYOUT.sub("", IMAGE.sub("", text)).replace("&nbsp;", " ")


def _stop_at_too_many_headings(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The parser runs this before each block, so a file that is too large is refused before the rest is read."""
    if state.level == 0 and state.tokens and state.tokens[-1].type == "heading_close":
        state.env["headings"] = state.env.get("headings", 0) + 1
        if state.env["headings"] > MAX_HEADINGS:
            raise TooLarge("too_large", f"text: has more than {MAX_HEADINGS:,} headings. Split it.")
    return False


def _without_comments(text: str) -> str:
    """A comment between backticks is code, and stays."""
    marks = list(CODE_OR_COMMENT.finditer(text)) if "<!--" in text else []
    ahead: dict[str, deque[int]] = defaultdict(deque)
    for mark in marks:
        ahead[mark[0]].append(mark.end())
    kept, start, read = [], 0, 0
    for mark in marks:
        ahead[mark[0]].popleft()
        if mark.start() < read:
            continue
        if mark[0] != "<!--":
            read = ahead[mark[0]][0] if ahead[mark[0]] else read
        elif (end := text.find("-->", mark.start() + 2)) < 0:
            break
        else:
            kept.append(text[start : mark.start()])
            start = read = end + 3
    return "".join([*kept, text[start:]])


def _parts(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """A line that introduces what follows, such as "Run this:", goes into the same part."""
    part: list[Block] = []
    size = 0
    for piece in (piece for block in blocks for piece in _pieces(block)):
        if part and size + len(piece.gap + piece.text) > LONGEST:
            last = part[-1]
            leads = len(part) > 1 and last.text.endswith((":", "**")) and len(_joined([last, piece])) <= LONGEST
            yield part[:-1] if leads else part
            part = [last] if leads else []
            size = len(_joined(part))
        size += len(piece.text) + len(piece.gap) * bool(part)
        part.append(piece)
    if part:
        yield part


def _joined(blocks: Sequence[Block]) -> str:
    return "".join(each.gap * bool(number) + each.text for number, each in enumerate(blocks)).rstrip()


def _pieces(block: Block, depth: int = 0) -> Iterator[Block]:
    """A block that is too long is cut between its items, its rows or its sentences."""
    if len(block.text) <= LONGEST:
        yield block
        return
    lines, first = block.text.split("\n"), block.lines.start
    if block.kind in (*CODE, "table") and max(map(len, lines[:2])) < LONGEST // 8:
        yield from _framed(block, lines)
    elif block.kind.endswith("_list") and depth < DEEPEST:
        # Comments have gone since the list was parsed, so its items are looked up again.
        starts = next(_blocks(block.text)).items or [0]
        for start, end in zip([0, *starts[1:]], [*starts[1:], len(lines)], strict=True):
            item = "\n".join(lines[start:end]).rstrip()
            gap = "\n" if start else block.gap
            yield from _pieces(Block("item", item, _span(first + start, item), gap=gap), depth)
    elif block.kind in ("item", "blockquote") and depth < DEEPEST:
        width = len(re.findall(r"\A *[-+*\d.)]* ?", block.text)[0])
        margin = r"(?m)^ *> ?" if block.kind == "blockquote" else rf"(?m)\A.{{{width}}}|^ {{0,{width}}}"
        for inner in _blocks(re.sub(margin, "", block.text), first):
            yield from _pieces(inner, depth + 1) if inner.text.strip() else ()
    else:
        gap = block.gap
        for sentence in SENTENCE_END.split(block.text):
            for piece in _wrapped(sentence, LONGEST) if sentence.strip() else ():
                yield Block("prose", piece, _span(first, piece.rstrip()), gap=gap)
                first, gap = first + piece.count("\n"), ""


def _framed(block: Block, lines: list[str]) -> Iterator[Block]:
    """Each piece of a table gets its head again, and each piece of code its fences."""
    head, foot = lines[: {"table": 2, "fence": 1}.get(block.kind, 0)], []
    if block.kind == "fence":
        foot = re.findall(r"`+|~+", lines[0])[:1]
        lines = lines[:-1] if lines[-1].strip().startswith(foot[0]) else lines
    room, first = LONGEST * 3 // 4, block.lines.start + len(head)
    rows = [piece for line in lines[len(head) :] for piece in _wrapped(line, room - 1)]
    for some in constrained_batches(rows, room, get_len=lambda row: len(row) + 1):
        if (text := "\n".join([*head, *some, *foot])).strip():
            yield Block(block.kind, text, range(first, min(first + len(some), block.lines.stop)))
        first += len(some)


def _wrapped(text: str, width: int) -> list[str]:
    """Only a text with no better place to cut it is cut between lines or words."""
    if len(text) <= width:
        return [text]
    if "\n" in text.strip():
        return [piece for line in text.splitlines(keepends=True) for piece in _wrapped(line, width) if piece.strip()]
    wrapped = textwrap.wrap(text, width, expand_tabs=False, replace_whitespace=False, drop_whitespace=False)
    return [piece for piece in wrapped if piece.strip()]


def _slug(heading: str) -> str:
    kept = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in heading.casefold())
    return "-".join(kept.split())[:50] or "section"
