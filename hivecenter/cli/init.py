"""`hivecenter init`: the whole set-up of a repository, step by step."""

import shlex
import shutil
import sys
from contextlib import redirect_stdout, suppress
from io import StringIO
from typing import Annotated

import typer

from hivecenter.cli.work import AgentOption, CommandOption, NoSandboxOption
from hivecenter.terminal import show
from hivecenter.text import one_line
from hivecenter_client import checkouts
from hivecenter_client.errors import HiveError
from hivecenter_client.settings import SavedProject

app = typer.Typer()


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


@app.command()
def init(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Take every default, and commit hivecenter.toml.")] = False,
    agent: AgentOption = None,
    command: CommandOption = None,
    hive: Annotated[
        str | None,
        typer.Option(envvar="HIVECENTER_HIVE", help="The hive to join or create. By default a new one of its own."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="For a server that this starts; 8000 or the next free one.")
    ] = None,
    no_sandbox: NoSandboxOption = False,
) -> None:
    """Set up this repository: a server, a hive, a coding agent, checks and memory. Running it again is harmless."""
    from hivecenter import onboarding
    from hivecenter.cli.memory import learn
    from hivecenter.onboarding import step
    from hivecenter.worker.agent import programs
    from hivecenter.worker.checks.config import FILE, Flags
    from hivecenter.worker.sandbox import canaries

    # Whatever can be refused is refused here, before anything has changed.
    repository = onboarding.repository_here()
    if not (yes or has_terminal()):
        raise HiveError("There is no terminal to ask questions in. Give --yes to take every default.")
    steps = onboarding.Onboarding(repository, yes, Flags(sandbox=not no_sandbox).sandboxed)
    earlier, own = steps.earlier(), steps.own_config()
    candidates = {} if own else steps.candidates()
    if agent is None and command is None:
        agent, command = steps.agent(earlier)
    program = None if agent is None and command is None else programs.choose(agent, command)
    if steps.sandboxed:
        canaries.proven()

    name = (own and own.name) or one_line(checkouts.main(repository.root).name, 100) or "repository"
    client = steps.hive(steps.server(port, earlier), hive, name, earlier)
    # The command line gets full paths, so that it works from any folder.
    command = shlex.join(program.command) if program and command else None
    project = SavedProject(str(checkouts.git_folder(repository.root)), client.url, client.slug, name, agent, command)
    project = steps.remember(project, earlier)
    # Claude Code and Codex work for a worker only through an adapter, which is a package of its own.
    usual = next((each for each in programs.KNOWN.values() if shutil.which(each.name)), None)
    if program:
        step("Agent", f"`hivecenter work` will run {command or program.name}.")
    else:
        step("Agent", f"{usual.name} is installed, but its adapter is not." if usual else "No coding agent was found.")

    passing = steps.try_own(own) if own else steps.propose(project.name, candidates)
    if own and project.name != name:
        step("", f'Another repository in this hive is called {name}. Set name = "{project.name}" in {FILE}.')
    committed = steps.commit()
    if notes := steps.notes():
        step("Notes", ", ".join(str(path.relative_to(repository.root)) for path in notes))
        if steps.agrees("Put them into the hive's memory?"):
            # It names each file that fails on standard error. Its last line sums up the rest.
            with redirect_stdout(StringIO()) as said, suppress(typer.Exit):
                learn(notes, hive=client.slug)
            step("", said.getvalue().strip().rpartition("\n")[2])
    else:
        step("Notes", "There is no CLAUDE.md, AGENTS.md or README.md. `hivecenter learn` takes any Markdown.")
    if (daily := program or usual) and daily.name in programs.KNOWN:
        steps.connect(client, daily.name)

    show("")
    if not passing:
        show(f"The checks fail today, and backlog items wait until they pass. Mend the code or {FILE}, and commit.")
    if repository.base == repository.tip():
        show("No branch is checked out, so nothing could be merged. Switch to one first.")
    if program is None:
        packages = ", ".join(f"{each.package} for {each.name}" for each in programs.KNOWN.values())
        show(f"A worker needs a coding agent: {packages}, or any other with --command.")
        show(f"Next: npm install -g {(usual or programs.KNOWN['opencode']).package} && hivecenter init")
        raise typer.Exit(1)
    commit = f"git add {FILE} && git commit -m 'Set up the checks' {FILE} && " * (not committed)
    show(f"Next: {commit}hivecenter work{' --no-sandbox' * no_sandbox}")
