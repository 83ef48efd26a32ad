"""Find the files of notes that `hivecenter learn` is asked for, and give each the name under which a hive knows it."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, groupby
from pathlib import Path
from typing import Any

from hivecenter import projects
from hivecenter.git import Git
from hivecenter.limits import MAX_BODY_BYTES
from hivecenter.text import one_line
from hivecenter_client.errors import HiveError

SUFFIXES = (".md", ".markdown", ".mdx", ".mdc")
# Other hidden folders are passed over.
HIDDEN_NOTES = (".claude", ".codex", ".cursor", ".gemini", ".github", ".opencode")
OTHERS_CODE = ("node_modules", "vendor", "site-packages", "venv")
# This takes the host and the path from a remote's address, whether that is a URL or has the form that scp uses.
REMOTE = re.compile(r"(?:\w+://)?(?:[^/]*@)?([^/:@]+)(?::\d+/|[:/])(.+)")
# This many of the files under a name are compared with a repository's, to tell whether they came from it.
COMPARED = 10
# `git blame --incremental` names a commit, where its lines were, where they are now, and how many they are.
BLAMED = re.compile(r"([0-9a-f]{40,64}) \d+ (\d+) (\d+)")
UNCOMMITTED = "0" * 40
MOST_MISSING = 2000


@dataclass(frozen=True)
class Repository:
    name: str
    marks: list[str]


@dataclass(frozen=True)
class NoteFile:
    source: str
    repository: Repository | None
    # It may be gone. Then it reads as empty, which retires its entries.
    path: Path

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def read(self) -> str:
        if self.size > MAX_BODY_BYTES // 4:
            raise HiveError(f"It has {self.size:,} bytes, which is too large for notes. Split it.")
        try:
            return self.path.read_text("utf-8-sig") if self.size else ""
        except UnicodeDecodeError as error:
            raise HiveError(f"It is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
        except OSError as error:
            raise HiveError(f"It cannot be read: {error.strerror}.") from error

    def dates(self) -> dict[str, Any]:
        """When the file and each of its lines last changed. A clone's files are all new, so git is asked first."""
        if not self.size:
            return {}
        saved, git = int(self.path.stat().st_mtime), Git(self.path.parent)
        # Blame follows renames, and lines that were moved or indented.
        blame = (
            "blame",
            "--incremental",
            "-w",
            "-M",
            "-C",
            "--no-textconv",
            "--no-ignore-revs-file",
            "--",
            self.path.name,
        )
        lines = _line_times(git.maybe(*blame) or "", saved) if self.repository else []
        if not lines:
            return {"modified_at": _moment(saved)}
        edited = git.maybe("diff", "--quiet", "HEAD", "--", f":(literal){self.path.name}") is None
        committed = git.maybe("log", "-1", "--format=%at", "--no-show-signature", "--", f":(literal){self.path.name}")
        history = [{"count": len(list(run)), "changed_at": _moment(time)} for time, run in groupby(lines)]
        return {"modified_at": _moment(saved if edited or not committed else int(committed)), "history": history}


def _line_times(blame: str, saved: int) -> list[int]:
    """Lines that are not committed yet have the time at which the file was saved."""
    times, commit = {UNCOMMITTED: saved}, ""
    commits: dict[int, str] = {}
    for line in blame.split("\n"):
        if found := BLAMED.fullmatch(line):
            commit = found[1][:40]
            commits |= dict.fromkeys(range(int(found[2]), int(found[2]) + int(found[3])), commit)
        elif line.startswith("author-time "):
            times.setdefault(commit, int(line.split()[1]))
    return [times[commits[number]] for number in sorted(commits)]


def _moment(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Checkout:
    """What a repository is recognised by: its first commits, its remotes and where it is kept."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.git = folder, Git(folder)
        # A linked worktree counts as its main checkout.
        common = Path(self.git.maybe("rev-parse", "--path-format=absolute", "--git-common-dir") or folder)
        main = common.parent if common.name == ".git" else folder
        urls = [line.partition(" ")[2] for line in self._lines("config", "--get-regexp", r"^remote\..*\.url$")]
        local = [path.resolve() for url in urls if (path := main / url.removeprefix("file://")).is_dir()]
        hosted = [found for url in urls if ":" in url.removeprefix("file:") and (found := REMOTE.match(url))]
        self.shallow = self._lines("rev-parse", "--is-shallow-repository") == ["true"]
        self.is_clone = bool(urls)
        self.own = {
            "root": [] if self.shallow else self._lines("rev-list", "--max-parents=0", "HEAD")[-5:],
            "remote": [f"{each[1]}/{each[2].strip('/').removesuffix('.git')}".lower() for each in hosted[:5]],
            "checkout": [hashlib.sha256(os.fsencode(main)).hexdigest()[:16]],
            # This is where the original is kept, if no host has it.
            "original": [_spelt(each) for each in (local[:5] if urls else [main])],
        }

    def _lines(self, *arguments: str) -> list[str]:
        return (self.git.maybe(*arguments) or "").splitlines()

    @property
    def marks(self) -> list[str]:
        return [one_line(f"{kind}:{value}", 1000) for kind, values in self.own.items() for value in values]

    def is_known_by(self, marks: Sequence[str]) -> bool:
        known = {kind: [m.partition(":")[2] for m in marks if m.startswith(f"{kind}:")] for kind in self.own}
        shared = {kind for kind, values in self.own.items() if not set(values).isdisjoint(known[kind])}
        hosted_apart = bool(known["remote"] and self.own["remote"])
        if "remote" in shared:
            return True
        if not (known["root"] and self.own["root"]):
            return bool(shared) and not hosted_apart
        if not any(map(self.git.commit_at, known["root"])):
            return False
        # A copy that has gone its own way has the same first commit, but another remote, or its original beside it.
        copied = not self.is_clone and any(Path(each, ".git").exists() for each in known["original"])
        return bool(shared - {"root"}) or not (hosted_apart or copied)

    def versions(self, path: str, at: str) -> tuple[list[str], bool]:
        """A file as it is now and as it was committed around a time, and whether git can tell what it said then."""
        before = self._lines("rev-list", "-1", f"--before={at}", "HEAD", "--", f":(literal){path}")
        after = self._lines("rev-list", f"--since={at}", "HEAD", "--", f":(literal){path}")[-1:]
        shown = (self.git.maybe("show", f"{commit}:{path}") or "" for commit in (*before, *after))
        texts = [os.fsencode(text).decode(errors="replace") for text in shown]
        with suppress(HiveError):
            texts.append(NoteFile(path, None, self.folder / path).read())
        younger = bool(self.own["root"]) and not self._lines("rev-list", "-1", f"--before={at}", "HEAD")
        return [text for text in dict.fromkeys(texts) if text], bool(before) or younger


class Names:
    """Gives each repository the name under which the hive knows it, or else one that no other has."""

    def __init__(self, learned: Mapping[str, Any], preview: Callable[[str, str], Mapping[str, int]]) -> None:
        """`learned` is the hive's list of sources. `preview` counts what learning a text as a source would do."""
        self.sources = {each["source"]: each for each in learned["items"]}
        self.known = {each["name"]: each["marks"] for each in learned["repositories"]}
        self.preview = preview
        self.repositories: dict[Path, Repository] = {}
        self.shallow: list[str] = []

    def file(self, path: Path) -> NoteFile:
        """Its source is its repository's name and the path within it. Outside a repository, it is the whole path."""
        if (root := projects.root(path)) is None:
            return NoteFile(_spelt(path), None, path)
        if root not in self.repositories:
            checkout = Checkout(root)
            name = self._name(checkout)
            self.repositories[root] = Repository(name, checkout.marks)
            self.shallow += [name] * checkout.shallow
            self.known[name] = [*self.known.get(name, ()), *checkout.marks]
        repository = self.repositories[root]
        return NoteFile(_spelt(Path(repository.name, path.relative_to(root))), repository, path)

    def missing(self, file: NoteFile) -> list[str]:
        """For a file that is new to the hive: the sources that it may have been moved from, as their files are gone."""
        if file.source in self.sources:
            return []
        prefix = f"{file.repository.name}/" if file.repository else "/"
        root = projects.root(file.path) or Path("/")
        beside = (source for source in self.sources if source.startswith(prefix))
        return [source for source in beside if not (root / source.removeprefix(prefix)).exists()][:MOST_MISSING]

    def _name(self, checkout: Checkout) -> str:
        wanted = _spelt(Path(projects.name(checkout.folder)))
        same = [name for name, marks in self.known.items() if checkout.is_known_by(marks)]
        if called_so := [name for name in same if wanted in (name, name.rpartition("~")[0])]:
            return called_so[0]
        if same and not projects.given_name(checkout.folder):
            return same[0]
        names = (f"{wanted}~{number}" if number > 1 else wanted for number in count(1))
        return next(name for name in names if name not in self.known and self._wrote(checkout, name))

    def _wrote(self, checkout: Checkout, name: str) -> bool:
        """Notes from the panel or from release 0.2.0 name no repository. They are this one's if it has half of them."""
        under = [each for source, each in self.sources.items() if source.startswith(f"{name}/")]
        largest = sorted(under, key=lambda each: -each["entries"])[:COMPARED]
        found = 0
        for each in largest:
            texts, certain = checkout.versions(each["source"].removeprefix(f"{name}/"), each["learned_at"])
            # Where git cannot tell what the file said, it is enough that a section has the same heading.
            alike = ("unchanged", "skipped", *([] if certain else ["updated"]))
            counts = [self.preview(each["source"], text) for text in texts]
            by_outcome = [sum(counted.get(outcome, 0) for outcome in alike) for counted in counts]
            found += max([0, *by_outcome, *(counted.get("recognised", 0) for counted in counts)])
        return 2 * found >= sum(each["entries"] for each in largest)


def gather(paths: Sequence[Path], names: Names) -> list[NoteFile]:
    """Each file once, and those of the hive's sources under these paths that no longer exist."""
    files: dict[str, NoteFile] = {}
    for given in paths:
        top = names.file(path := given.expanduser().resolve())
        found = map(names.file, _under(path) if path.is_dir() else [path] if path.is_file() else [])
        here = {file.source: file for file in found}
        below = (
            NoteFile(each, top.repository, path / each.removeprefix(top.source).lstrip("/"))
            for each in names.sources
            if f"{each}/".startswith(f"{top.source}/")
        )
        gone = {file.source: file for file in below if file.source not in here and not file.path.exists()}
        if not (here or gone):
            raise HiveError(f"{given} holds no Markdown file." if path.is_dir() else f"There is no file {given}.")
        files |= here | gone
    return list(files.values())


def _spelt(path: Path) -> str:
    return unicodedata.normalize("NFC", os.fsencode(path).decode(errors="replace"))


def _under(folder: Path) -> list[Path]:
    """Less what git ignores, unless the folder itself is ignored. A link counts as the file that it leads to."""
    files, git = list(_walk(folder)), Git(folder)
    if projects.root(folder) and git.maybe("check-ignore", "--quiet", ".") is None:
        ignored = git.maybe("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or ""
        left_out = {folder / name for name in ignored.split("\0") if name}
        files = [file for file in files if left_out.isdisjoint((file, *file.parents))]
    return sorted({file.resolve() for file in files if file.is_file()})


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name in HIDDEN_NOTES or not (name[0] == "." or name in OTHERS_CODE)]
        yield from (Path(parent, name) for name in names if name.lower().endswith(SUFFIXES))
