"""Point out what a change does to the checks that are to judge it."""

import re

from apps.runs.review import diffs
from apps.runs.review.diffs import FileDiff

SETTINGS_FILE = "hivecenter.toml"
TEST_PATH = re.compile(r"(?:^|[/_.-])(?i:tests?|specs?|testing|conftest)(?:[/_.-]|$)|[a-z](?:Tests?|Spec)\.")
# Each names or marks one test, in Python, Go, JavaScript, Ruby, Rust, Java or C#.
TEST = re.compile(
    r"\s*(?:(?:async\s+)?def\s+(test\w*)|func\s+(Test\w*)|(?:it|test|specify)[ (]\s*[\"'`]([^\"'`]*)"
    r"|(#\[(?:\w+::)?test\]|@Test\b|\[(?:Fact|Test|Theory)\]))"
)
SKIP = re.compile(
    r"\b(?:pytest(?:\.mark)?|unittest)\.(?:skip|xfail|expectedFailure|importorskip)|@skip|\.skipTest\(|\bSkipTest\b"
    r"|\b(?:it|test|describe)\.(?:skip|only|todo)\b|^\s*x(?:it|test|describe)\b|\bt\.Skip(?:f|Now)?\(|#\[ignore\b"
    r"|@(?:Disabled|Ignore)\b|\bcollect_ignore|--deselect\b|\bpytest_(?:ignore_collect|collection_modifyitems)\b"
)
NAMED_AT_MOST = 5


def is_test(path: str) -> bool:
    return TEST_PATH.search(path) is not None


def skips(file: FileDiff) -> bool:
    if file.name.endswith((".md", ".rst", ".txt")):
        return False
    return sum(bool(SKIP.search(line)) for line in file.added) > sum(bool(SKIP.search(line)) for line in file.removed)


def remarks(diff: str) -> list[str]:
    files = diffs.files(diff)
    # A test that has moved to another file is not lost.
    added = [name for file in files for name in _tests(file.added)]
    found = []
    for file in files:
        lost = []
        for name in _tests(file.removed):
            added.remove(name) if name in added else lost.append(name)
        if SETTINGS_FILE in (file.path, file.old_path):
            found.append(f"It edits {SETTINGS_FILE}. The checks that ran are those of the base, not the new ones.")
        elif lost:
            more = f" and {len(lost) - NAMED_AT_MOST} more" if len(lost) > NAMED_AT_MOST else ""
            found.append(f"It removes tests from {file.path}: {', '.join(lost[:NAMED_AT_MOST])}{more}.")
        elif file.is_deleted and is_test(file.path) and not _tests(file.removed):
            found.append(f"It removes the test file {file.path}.")
        elif is_test(file.old_path) and _stops_being_a_test(file):
            found.append(f"It renames the test file {file.old_path} to {file.path}, where it may not be run.")
        elif is_test(file.path) and _assertions(file.removed) > _assertions(file.added) and not _tests(file.removed):
            found.append(f"It removes assertions from the tests in {file.path}.")
        if skips(file):
            found.append(f"It skips tests in {file.path}.")
    return found


def _stops_being_a_test(file: FileDiff) -> bool:
    old_name = file.old_path.rpartition("/")[2]
    kept_ending = old_name.rpartition(".")[2] == file.name.rpartition(".")[2]
    return not (is_test(file.path) and kept_ending and is_test(file.name) >= is_test(old_name))


def _tests(lines: tuple[str, ...]) -> list[str]:
    return [next(filter(None, match.groups()), "") for line in lines if (match := TEST.match(line))]


def _assertions(lines: tuple[str, ...]) -> int:
    return sum(line.lstrip().startswith(("assert", "self.assert", "expect(")) for line in lines)
