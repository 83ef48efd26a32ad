"""`hivecenter init`: from a repository to a hive whose agents can work on it. Each step keeps what it finds done."""

import asyncio
import json
import re
import shutil
import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from textwrap import indent
from urllib.parse import urlsplit

import typer

from hivecenter.connect import enrolment
from hivecenter.git import Git, GitFailed
from hivecenter.home import Home, write_private
from hivecenter.local import server
from hivecenter.terminal import show
from hivecenter.text import one_line
from hivecenter.worker.agent import programs
from hivecenter.worker.checkout.repository import IDENTITY, Repository
from hivecenter.worker.checks import config, proposals
from hivecenter.worker.checks.checker import Checker, CheckResult, History
from hivecenter.worker.checks.config import FILE, Config
from hivecenter.worker.checks.proposals import TESTS, Plan, Trial
from hivecenter.worker.checks.scripts import Tree
from hivecenter_client import checkouts, settings
from hivecenter_client.errors import HiveError, Refused
from hivecenter_client.rest import Client
from hivecenter_client.settings import SavedProject

# What teams write for their agents and for each other. The rest of a manual is for the project's users.
NOTES = (
    *("CLAUDE.md", "AGENTS.md", "GEMINI.md", "README.md", "CONTRIBUTING.md", "ARCHITECTURE.md", ".cursor/rules"),
    *(".claude/CLAUDE.md", ".claude/rules", ".github/copilot-instructions.md", "docs/architecture.md"),
    *(f"{top}{name}" for top in ("", "doc/", "docs/", "docs/architecture/") for name in ("adr", "adrs", "decisions")),
)
LINES_OF_A_FAILURE = 12
COMMIT_SECONDS = 60


def repository_here() -> Repository:
    if (root := checkouts.root(Path.cwd())) is None:
        raise HiveError("This folder is in no git repository. Run `git init`, commit your files, and try again.")
    if Git(root).maybe("rev-parse", "--git-dir") and Git(root).commit_at("HEAD") is None:
        raise HiveError(
            "This repository has no commit yet, and agents see only what is committed. "
            "Run `git add . && git commit --allow-empty -m Start`, and try again."
        )
    return Repository.at(root, "HEAD")


def slug_for(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name.casefold())
    return "-".join(re.findall(r"[a-z0-9]+", "".join(c for c in plain if not unicodedata.combining(c))))[:50].strip("-")


def step(title: str, text: str) -> None:
    show(f"{title:<8}{indent(text, ' ' * 8)[8:]}")


@dataclass(frozen=True)
class Onboarding:
    repository: Repository
    # Whether every question takes its default.
    yes: bool
    sandboxed: bool

    def agrees(self, question: str) -> bool:
        return self.yes or typer.confirm(f"{'':8}{question}", default=True)

    def answer(self, question: str, default: str) -> str:
        return default if self.yes else typer.prompt(f"{'':8}{question}", default, show_default=bool(default)).strip()

    def earlier(self) -> SavedProject | None:
        """What an earlier `init` saved here, or where this repository was before it was moved."""
        first = self._first_commit()
        moved = (each for each in SavedProject.every() if each.first_commit == first and not Path(each.git).exists())
        return SavedProject.around(self.repository.root) or next(moved, None)

    def server(self, port: int | None, earlier: SavedProject | None) -> Client:
        home, told = Home.locate(), urlsplit(settings.variable("URL"))
        elsewhere = told.hostname not in (None, "127.0.0.1", "localhost") or (
            told.hostname and settings.variable("TOKEN")
        )
        if elsewhere or server.is_running(home):
            client = Client.from_environment()
            step("Server", f"Using {client.url}.")
            return client
        step("Server", f"Starting one from {home.path}. The first start downloads what it needs.")
        # Connected programs know the server by its address, so it keeps its port.
        usual = urlsplit(next((each.url for each in (earlier, *SavedProject.every()) if each), settings.DEFAULT_URL))
        link = server.start_detached(home, port or told.port or server.free_port(usual.port or 8000))
        client = Client.from_environment()
        step("", f"It runs at {client.url} until you stop it with `hivecenter down`.")
        step("", f"Sign in (the link works once): {link}")
        return client

    def hive(self, client: Client, wanted: str | None, name: str, earlier: SavedProject | None) -> Client:
        """A hive that merely has this repository's name may be another's, so it is joined only when it is named."""
        slugs = [each["slug"] for each in client.get("/hives", limit=500)["items"]]
        known = [each.hive for each in (earlier, settings.connection_here()) if each and each.hive in slugs]
        if not (slug := (wanted or "").strip().lower() or next(iter(known), "")):
            taken = {*slugs, *(each["slug"] for each in client.get("/hives", limit=500, archived=True)["items"])}
            slug = _unused(slug_for(name) or "hive", taken)
            slug = self.answer("A new hive's name, or an existing one's", slug).lower()
        if slug not in slugs:
            try:
                client.post("/hives", slug=slug)
            except Refused as refusal:
                raise HiveError(f"{refusal} To use a hive that exists, name it with --hive.") from refusal
        step("Hive", f"{'Using' if slug in slugs else 'Created'} {slug}: {client.url}/h/{slug}/")
        return client.in_hive(slug)

    def agent(self, earlier: SavedProject | None) -> tuple[str | None, str | None]:
        """The name and the command line of the agent that was chosen before, or of one that is installed."""
        if earlier and (earlier.agent or earlier.command):
            return earlier.agent, earlier.command
        found = [name for name, program in programs.KNOWN.items() if shutil.which(program.command[0])]
        if len(found) > 1:
            found = [self.answer(f"Which coding agent ({', '.join(found)})", found[0])]
        return next(iter(found), None), None

    def remember(self, project: SavedProject, earlier: SavedProject | None) -> SavedProject:
        """Two repositories in one hive need different names, or each would get the other's work."""
        first = self._first_commit()
        others = [each for each in SavedProject.every() if each.hive == project.hive and each.first_commit != first]
        name = _unused(project.name, {each.name.lower() for each in others if each.git != project.git})
        project = replace(project, name=name, first_commit=first)
        Home.locate().create()
        project.file.parent.mkdir(mode=0o700, exist_ok=True)
        write_private(project.file, json.dumps(asdict(project), indent=2))
        if earlier and earlier.file != project.file:
            earlier.file.unlink(missing_ok=True)
        return project

    def own_config(self) -> Config | None:
        """The file as the user has it, whether or not it is committed."""
        file = self.repository.root / FILE
        try:
            return config.parse(file.read_text("utf-8-sig")) if file.exists() else None
        except ValueError as error:
            raise HiveError(f"{FILE} cannot be used: {error}. Correct it, or delete it to get a new one.") from error

    def candidates(self) -> dict[str, list[Plan]]:
        return proposals.candidates(Tree(self.repository.git, self.repository.tip()), self.repository.root)

    def try_own(self, own: Config) -> bool:
        step("Checks", f"Keeping your {FILE}.")
        if not own.checks:
            step("", "It has no checks, so nothing tests a change. Add some, or delete it and run this again.")
            return True
        return not self.agrees("Run its checks now?") or all(result.passed for result in self._run(own, History()))

    def propose(self, name: str, candidates: dict[str, list[Plan]]) -> bool:
        """Writes the file, and returns whether the checks in it pass."""
        if not any(TESTS in plan.checks for plans in candidates.values() for plan in plans):
            step("Checks", "No tests were found among the committed files.")
            if typed := self.answer("The command that runs them, if there is one", ""):
                setup = [line for plans in candidates.values() for line in plans[0].setup]
                candidates = {"own": [Plan(setup, {TESTS: typed})]}
            else:
                step("", f"So only reviewers judge a change, until {FILE} names a command that tests it.")
        else:
            step("Checks", "The project's files suggest:")
            for plan in (plans[0] for plans in candidates.values()):
                step("", "\n".join(f"  {line}" for line in (*plan.setup, *plan.checks.values())))
        tries = bool(candidates) and self.agrees("Try them now?")
        # The trials run the user's own commit, so they may reach any public host. Changes get those that were needed.
        history = History()

        def run(plan: Plan) -> Sequence[CheckResult]:
            return self._run(Config(setup=plan.setup, checks=plan.checks), history)

        trials = {part: proposals.best(plans, run) if tries else Trial(plans[0]) for part, plans in candidates.items()}
        text = proposals.written(name, trials, history.setup_hosts)
        (self.repository.root / FILE).write_text(text, "utf-8")
        step("File", f"Wrote {FILE}:\n" + indent("\n".join(filter(None, text.splitlines())), "  "))
        return all(TESTS not in trial.failed for trial in trials.values())

    def commit(self) -> bool:
        """Commits that one file, and leaves whatever else is staged. Returns whether it is committed now."""
        git = Git(self.repository.root)
        if git.maybe("rev-parse", f"HEAD:{FILE}") == git("hash-object", "--", FILE):
            return True
        if not self.agrees(f"Commit {FILE}? It counts only then."):
            return False
        anonymous = git.maybe("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT") is None
        try:
            git("add", "--force", "--", FILE)
            committing = git.with_env(**IDENTITY) if anonymous else git
            committing("commit", "--message=Set up Hivecenter's checks", "--only", "--", FILE, timeout=COMMIT_SECONDS)
        except GitFailed as error:
            step("Commit", f"git could not commit {FILE}: {error}")
            return False
        whose = " git does not know your name, so it is in Hivecenter's." * anonymous
        step("Commit", f"Committed {FILE} as {git('rev-parse', '--short', 'HEAD')}.{whose}")
        return True

    def notes(self) -> list[Path]:
        """Only those that lie in the repository, since a link could lead to any file of the user's."""
        root = self.repository.root
        found = [path for name in NOTES if (path := root / name).is_file() or any(path.glob("**/*.md*"))]
        return [path for path in found if all(each.resolve().is_relative_to(root) for each in (path, *path.rglob("*")))]

    def connect(self, client: Client, program: str) -> None:
        if not self.agrees(f"Give your own {program} sessions here the hive's memory?"):
            return
        try:
            outcome = enrolment.link(client, program, enrolment.project_of(program), enrolment.Wishes())
        except HiveError as error:
            step("Connect", f"{program} is not connected. {error} Then run `hivecenter connect {program}`.")
            return
        step("Connect", f"Your own {program} sessions here act as the agent {outcome.connection.agent}.")
        if outcome.changed:
            step("", f"Wrote {', '.join(outcome.changed)}. They hold this machine's paths, so do not commit them.")

    def _run(self, given: Config, history: History) -> Sequence[CheckResult]:
        checker = Checker(
            self.repository, replace(given, sandboxed=self.sandboxed), lambda text: step("", text), history
        )
        results = asyncio.run(checker.run(self.repository.tip()))
        for result in results:
            outcome = f"{result.name} {result.status.replace('_', ' ')} after {result.seconds:.1f} s"
            end = [f"  | {one_line(line)}" for line in result.output.strip().splitlines()[-LINES_OF_A_FAILURE:]]
            step("", f"{outcome}." if result.passed else "\n".join([f"{outcome}:", *end]))
        return results

    def _first_commit(self) -> str:
        return self.repository.git("rev-list", "--max-parents=0", "--first-parent", "HEAD")


def _unused(name: str, taken: set[str]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(each for each in names if each.lower() not in taken)
