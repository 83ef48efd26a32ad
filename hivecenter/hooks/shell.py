"""Find the git commands in a line of shell, without running it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PUNCTUATION = "();<>|&\n`"
HEREDOC = re.compile(r"(?<!<)<<-?[ \t]*\\?(['\"]?)(\w+)\1([^\n]*)\n((?:.*?\n)??)[ \t]*\2(?=\n|\)|$)", re.DOTALL)
COMMENT_OR_QUOTED = re.compile(r"""('[^']*'|"(?:[^"\\]|\\.)*"|\\.)|(?<!\S)#[^\n]*""", re.DOTALL)
SHELLS = {"sh", "bash", "zsh", "dash", "eval"}
# These change no file unless their output is redirected, and never run their arguments.
HARMLESS = {"echo", "printf", "true", ":", "pwd", "ls", "cat", "grep", "rg", "head", "tail", "wc", "set", "man", "["}
GIT_OPTIONS_WITH_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}


@dataclass(frozen=True)
class Git:
    # None if only running the line would tell.
    folder: Path | None
    verb: str
    arguments: list[str]


class Other:
    """Any other program. It may change files."""


def commands(script: str, folder: Path | None) -> Iterator[Git | Other]:
    """In the order in which they would run."""
    for heredoc in HEREDOC.finditer(script):
        if re.search(r"\b(ba|z|da)?sh\s*$", script[: heredoc.start()]):
            yield from commands(heredoc[4], folder)
    folders, redirected = [folder], False
    words: list[str] = []
    tokens = _tokens(script)
    for token in tokens:
        if token.strip(PUNCTUATION) or not token:
            words.append(token)
        elif "<" in token or ">" in token:
            words = words[:-1] if words and words[-1] in ("1", "2") else words
            target = next(tokens, "")
            redirected |= ">" in token and target not in ("/dev/null", "1", "2")
        else:
            yield from [Other()] * redirected
            yield from _simple(words, folders)
            words, redirected = [], False
            for mark in token:  # A subshell's `cd` ends with it.
                if mark == "(":
                    folders.append(folders[-1])
                elif mark == ")" and len(folders) > 1:
                    folders.pop()


def from_powershell(script: str) -> str:
    """A line of PowerShell in the words of a POSIX shell, as far as finding git and its folder needs."""
    script = re.sub(r"@(['\"])\r?\n.*?\n\1@", "'text'", script, flags=re.DOTALL)
    script = re.sub(r"`\r?\n", " ", script).replace("\\", "/")
    script = re.sub(r"(?i)(?<![\w-])(set-location|push-location|chdir|sl|cd)(?=\s)", "cd", script)
    script = re.sub(r"(?i)(?<![\w-])pop-location\b", "popd", script)
    return re.sub(r"(?i)(?<![\w.-])git(\.exe)?(?=['\"]?\s)", "git", script).replace("{", "; ").replace("}", "; ")


def is_literal(word: str) -> bool:
    return not re.search(r"[$`{]", word)


def _tokens(script: str) -> Iterator[str]:
    script = HEREDOC.sub(r"\3", script).replace("\\\n", "")
    lexer = shlex.shlex(COMMENT_OR_QUOTED.sub(r"\1", script) + "\n", posix=True, punctuation_chars=PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    return iter(lexer)


def _simple(words: list[str], folders: list[Path | None]) -> Iterator[Git | Other]:
    while words and words[0] in ("if", "then", "else", "do", "{", "}", "!", "fi", "done"):
        words = words[1:]
    if not words or words[0] in HARMLESS:
        return
    if words[0] in ("cd", "pushd", "popd"):
        folders[-1] = _entered(folders[-1], words[-1]) if len(words) > 1 and words[-1] != "-" else None
        return
    # git may come after assignments, or after a program that runs it, such as `env`, `sudo` or `timeout 60`.
    for index, word in enumerate(words):
        if Path(word).name == "git":
            elsewhere = any(re.match("GIT_(DIR|WORK_TREE|INDEX_FILE)=", before) for before in words[:index])
            yield _git(words[index + 1 :], None if elsewhere else folders[-1])
            return
        if Path(word).name in SHELLS:
            yield from commands(" ".join(each for each in words[index + 1 :] if each[:1] != "-"), folders[-1])
            return
    yield Other()


def _git(words: list[str], folder: Path | None) -> Git:
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            return Git(folder, word, list(rest))
        value = next(rest, "") if word in GIT_OPTIONS_WITH_VALUE else ""
        if word == "-C":
            folder = _entered(folder, value)
        elif word.startswith(("--git-dir", "--work-tree")):
            folder = None
    return Git(folder, "version", [])


def _entered(folder: Path | None, name: str) -> Path | None:
    return folder / Path(name).expanduser() if folder and is_literal(name) else None
