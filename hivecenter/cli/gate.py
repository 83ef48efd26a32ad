"""`hivecenter gate`: a diff's verdict as an exit status, for CI and git hooks."""

import hashlib
import re
import subprocess
from typing import Annotated, Any

import typer

from hivecenter.cli.client import Client, HiveOption, JsonOption, connect
from hivecenter.cli.following import exit_status, failing_without_verdict, follow, show_verdict
from hivecenter.cli.runs import AgentsOption, DimensionsOption, ModelOption
from hivecenter.errors import CommandFailed
from hivecenter.limits import MAX_DIFF_BYTES
from hivecenter.terminal import link, say, show_json

app = typer.Typer()


@app.command()
@failing_without_verdict()
def gate(
    diff: Annotated[typer.FileBinaryRead | None, typer.Option(help="A diff file, or - for standard input.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only look up the verdict for this exact diff.")] = False,
    staged: Annotated[bool, typer.Option("--staged", help="Take what is staged.")] = False,
    base: Annotated[str | None, typer.Option(help="Take what HEAD adds to this branch or commit.")] = None,
    objective: Annotated[str, typer.Option(help="What the change is for.")] = "Review this change.",
    model: ModelOption = None,
    agents: AgentsOption = None,
    dimensions: DimensionsOption = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for the verdict.")] = 1800,
    hive: HiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Review a diff, by default `git diff HEAD`. Exits with 0 if it passed, 1 if it is blocked, 2 with no verdict."""
    if sum(map(bool, (diff, staged, base))) > 1:
        raise CommandFailed("Give only one of --diff, --staged and --base.")
    text = _as_diff(diff.read(MAX_DIFF_BYTES + 1) if diff else _from_git(staged, base))
    client = connect(hive)
    if check:
        verdict = client.get(f"/verdicts/{hashlib.sha256(text.encode()).hexdigest()}")
    else:
        verdict = _review(
            client, timeout, diff=text, objective=objective, model=model, agents=agents, dimensions=dimensions
        )
    show_json(verdict) if as_json else show_verdict(verdict)
    raise typer.Exit(exit_status(verdict))


def _review(client: Client, timeout: float, **body: Any) -> dict[str, Any]:
    started = client.post("/runs", flow="review", **body)
    say(f"{started['label']} is at {link(client, started)}")
    run = follow(client, started["id"], timeout=timeout)
    if run["verdict"] is None:
        raise CommandFailed(
            f"{run['label']} is {run['status']}, with no verdict. If it finishes later, --check finds it."
        )
    return run["verdict"]


def _from_git(staged: bool, base: str | None) -> bytes:
    # Before the first commit there is no HEAD, and all that there is to review is staged.
    unborn = (
        subprocess.run(["git", "rev-parse", "--verify", "--quiet", "HEAD"], capture_output=True, check=False).returncode
        == 1
    )
    which = ["--end-of-options", f"{base}...HEAD"] if base else ["--cached"] if staged or unborn else ["HEAD"]
    result = subprocess.run(
        ["git", "diff", "--no-color", "--no-ext-diff", "--no-relative", *which, "--"], capture_output=True, check=False
    )
    if result.returncode:
        cause = result.stderr.decode(errors="replace").partition("\n")[0]
        raise CommandFailed(f"git diff failed: {cause} Run this inside a repository, or give --diff FILE.")
    return result.stdout


def _as_diff(raw: bytes) -> str:
    """Line ends stay as they are. A byte that is not UTF-8, from a file in another encoding, is shown as \\xNN."""
    if len(raw) > MAX_DIFF_BYTES:
        raise CommandFailed("The diff is larger than 2 MiB. Review it in parts.")
    text = raw.decode("utf-8-sig", errors="backslashreplace")
    if not text.strip():
        raise CommandFailed("The diff is empty, so there is nothing to review. A new file counts once it is staged.")
    if "\x00" in text:
        raise CommandFailed("The diff holds NUL bytes, as UTF-16 does. Write it with `git diff --output=FILE`.")
    if not re.search(r"^(diff --|\+\+\+ )", text, re.MULTILINE):
        raise CommandFailed("That is not a unified diff: it names no file. Write it with `git diff --no-color`.")
    return text
