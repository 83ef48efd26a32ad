"""The diffs that a commit or a push would carry, worked out before it runs."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hivecenter.errors import CommandFailed
from hivecenter.hooks.repository import Diff, Repository
from hivecenter.hooks.shell import Git, Other, is_literal

# These change neither the files, nor the index, nor the commits that a branch holds.
LOOKING = {"status", "diff", "log", "show", "fetch", "rev-parse", "ls-files", "remote", "config", "tag", "version"}
COMMIT_VALUES = {"-m", "-F", "-C", "-c", "-t", "--message", "--file", "--author", "--date", "--trailer", "--fixup"}
COMMIT_VALUES |= {"--squash", "--cleanup", "--template", "--reuse-message", "--reedit-message"}
PUSH_VALUES = {"-o", "--push-option", "--repo", "--receive-pack", "--exec"}
INTERACTIVE = {"-p", "--patch", "--interactive", "--pathspec-from-file"}


class Unknowable(CommandFailed):
    def __init__(self, verb: str) -> None:
        super().__init__(
            f"What this `git {verb}` holds depends on the rest of the line. Run it as a command of its own, with "
            "plain arguments."
        )


def diffs(commands: list[Git | Other]) -> Iterator[Diff]:
    files_known = index_known = True
    with tempfile.TemporaryDirectory() as scratch:
        indexes: dict[Path, Path] = {}

        def repository(command: Git) -> Repository:
            if command.folder is None or not command.folder.is_dir():
                raise Unknowable(command.verb)
            real = Repository(command.folder).own_file("index").resolve()
            if real not in indexes:
                indexes[real] = Path(scratch, str(len(indexes)))
                if real.exists():
                    shutil.copy2(real, indexes[real])
            return Repository(command.folder, indexes[real])

        for command in commands:
            if isinstance(command, Other):
                files_known = False
            elif command.verb in ("commit", "push"):
                if not index_known:
                    raise Unknowable(command.verb)
                here, arguments = repository(command), command.arguments
                yield from _commit(here, arguments, files_known) if command.verb == "commit" else _push(here, arguments)
            elif command.verb == "add" and files_known and _replayable(command.arguments):
                repository(command).git("add", *command.arguments)
            elif command.verb not in LOOKING and not _only_starts_a_branch(command):
                files_known = index_known = False


def _replayable(arguments: list[str]) -> bool:
    options, paths = _parsed(arguments, set())
    return options.isdisjoint({*INTERACTIVE, "-i", "-e", "--edit"}) and all(map(is_literal, paths))


def _only_starts_a_branch(command: Git) -> bool:
    return len(command.arguments) == 2 and (command.verb, command.arguments[0]) in (
        ("checkout", "-b"),
        ("switch", "-c"),
    )


def _commit(here: Repository, arguments: list[str], files_known: bool) -> Iterator[Diff]:
    options, paths = _parsed(arguments, COMMIT_VALUES)
    everything = bool(options & {"-a", "--all"})
    if options & {"--dry-run", "--help", "-h"}:
        return
    if options & INTERACTIVE or not all(map(is_literal, paths)) or ((everything or paths) and not files_known):
        raise Unknowable("commit")
    if everything or paths:
        here.git("add", "--update", "--", *paths)
    parent = here.or_nothing(here.commit("HEAD^" if "--amend" in options else "HEAD"))
    only_these = [] if options & {"-i", "--include", "--amend"} else paths
    yield here.diff("commit", "--cached", parent, "--", *only_these)


def _push(here: Repository, arguments: list[str]) -> Iterator[Diff]:
    options, words = _parsed(arguments, PUSH_VALUES)
    if options & {"--dry-run", "-n", "--delete", "-d", "--help", "-h"}:
        return
    if not all(is_literal(word) and "*" not in word for word in words):
        raise Unknowable("push")
    refspecs = words[1:] or ([] if "--tags" in options else ["HEAD"])
    for option, kind in (("--all", "heads"), ("--branches", "heads"), ("--tags", "tags"), ("--mirror", "")):
        if option in options:
            refspecs += here.git("for-each-ref", "--format=%(refname)", f"refs/{kind}").split()
    for refspec in refspecs:
        source, _, destination = refspec.removeprefix("+").partition(":")
        if source:  # Without one, it deletes.
            branch = (destination or source).removeprefix("refs/heads/")
            there = f"refs/remotes/{words[0]}/{branch}" if words and branch != "HEAD" else "@{push}"
            # A branch that this line is about to start is at HEAD.
            yield from _unpushed(here, here.commit(source) or here.commit("HEAD"), here.commit(there))


def _unpushed(here: Repository, tip: str | None, there: str | None) -> Iterator[Diff]:
    """What the destination lacks or, for a new branch, what no remote has."""
    listed = here.git("rev-list", "--boundary", "--parents", tip, "--not", there or "--remotes") if tip else ""
    rows = [line.split() for line in listed.splitlines()]
    new = [row for row in rows if not row[0].startswith("-")]
    if tip and new:
        known = [row[0][1:] for row in rows if row[0].startswith("-")]
        base = here.git("merge-base", tip, *known).strip() if known else None
        commits = tuple(
            here.diff("push", here.or_nothing(next(iter(parents), None)), commit) for commit, *parents in new
        )
        yield here.diff("push", here.or_nothing(base), tip, commits=commits)


def _parsed(arguments: list[str], with_value: set[str]) -> tuple[set[str], list[str]]:
    """The options, and the other words."""
    options: set[str] = set()
    words: list[str] = []
    rest = iter(arguments)
    for word in rest:
        if word == "--":
            words += rest
        elif word.startswith("--"):
            options.add(word.partition("=")[0])
            if word in with_value:
                next(rest, None)
        elif word.startswith("-"):
            for position, letter in enumerate(word[1:], 2):
                options.add(f"-{letter}")
                if f"-{letter}" in with_value:
                    if position == len(word):
                        next(rest, None)
                    break
        else:
            words.append(word)
    return options, words
