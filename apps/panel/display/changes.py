"""Lay a run's change out: its files, with each finding under the line that it is about."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from django.utils.safestring import SafeString

from apps.panel.display import highlighting
from apps.panel.display.patches import Patch, PatchFile
from apps.runs.review import parts
from apps.runs.review.gate import Finding

# A file that does not fit is a link to a page of its own.
LINES_ON_A_PAGE, LINES_OF_ONE_FILE = 2500, 20_000
# A line counts once more for each time that it has this many characters.
CHARS_TO_A_LINE = 200


@dataclass
class ShownFinding:
    finding: Finding
    blocks: bool
    # It is shown inside the diff.
    placed: bool = False
    # Otherwise these lines stand beside it, if the diff has them.
    excerpt: list[SafeString] = field(default_factory=list)


@dataclass(frozen=True)
class Stretch:
    """Lines, and the findings about the last of them."""

    rows: SafeString
    findings: list[ShownFinding]


@dataclass(frozen=True)
class ShownFile:
    file: PatchFile
    # None if the file is too long to be shown here.
    stretches: list[Stretch] | None
    lines_left_out: int = 0


def findings_of(findings: Sequence[Finding], blocking: Collection[str]) -> list[ShownFinding]:
    shown = [ShownFinding(finding, finding.id in blocking) for finding in findings]
    return sorted(shown, key=lambda each: (not each.blocks, not each.finding.is_open))


def lay_out(
    patch: Patch,
    findings: Sequence[ShownFinding] = (),
    *,
    only: str | None = None,
    commentable: bool = False,
    room: int = LINES_ON_A_PAGE,
) -> list[ShownFile]:
    """`findings` are those about this version of the change. `only` is the path of a file to show by itself."""
    shown, about = [], [(patch.file(each.finding.path), each) for each in findings]
    for file in (file for file in patch.files if only in (None, file.diff.path)):
        own = [each for named, each in about if named is file]
        size = len(file.lines) + len(file.diff.text) // CHARS_TO_A_LINE * bool(file.lines)
        generated = size > 100 and parts.GENERATED.search(file.diff.name)
        if only is None and file.lines and (size > room or generated):
            shown.append(ShownFile(file, None))
            for each in own:
                lines = patch.around(file.diff.path, each.finding.line)
                each.excerpt = highlighting.rows(file.diff.path, lines, cited=[each.finding.line or 0])
        else:
            room -= size
            shown.append(
                ShownFile(file, _stretches(file, own, commentable), max(0, len(file.lines) - LINES_OF_ONE_FILE))
            )
    return shown


def _stretches(file: PatchFile, findings: Sequence[ShownFinding], commentable: bool) -> list[Stretch]:
    under: dict[int, list[ShownFinding]] = {}
    for each in findings:
        if (index := file.index_of(each.finding.line)) is not None and index < LINES_OF_ONE_FILE:
            under.setdefault(index + 1, []).append(each)
            each.placed = True
    cited = [file.lines[end - 1].number or 0 for end in under]
    rows = highlighting.rows(file.diff.path, file.lines[:LINES_OF_ONE_FILE], cited=cited, commentable=commentable)
    ends = sorted({*under, len(rows)})
    return [
        Stretch(SafeString("".join(rows[start:end])), under.get(end, []))
        for start, end in zip([0, *ends], ends, strict=False)
    ]
