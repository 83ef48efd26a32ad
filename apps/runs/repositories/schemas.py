from datetime import datetime
from typing import Self
from uuid import UUID

from pydantic import Field, model_validator

from apps.core.fields import Amount, Content, Input, Label, Line, Output, Prose, Several
from apps.hives.vocabulary import Word
from apps.runs.steps.outputs import Address, Checks, Commit, Diff

# A repository's name is the same in any letter case.
Repository = Label


class Offer(Input):
    """What a claim says that its agent can do."""

    abilities: Several[Label] = Field([], description="Kinds of step that only a program takes: `check`, `merge`.")
    repositories: Several[Repository] = Field([], description="It gets only the steps of runs in these, or in none.")


NO_OFFER = Offer()


class RepositoryOut(Output):
    name: str
    agents: list[str]


class BaseReport(Input):
    """How a repository's checks ended on its base, with no change applied."""

    repository: Repository
    base: Line
    commit: Commit
    checks: Checks | None = Field(None, description="Leave it out to say that they have begun.")
    seconds: Amount = Field(900, description="Without `checks`: how long the repository's items wait for them.")


class Checkout(Input):
    base: Line | None = None
    base_commit: Commit | None = None
    branch: Line | None = None


class MergeIn(Input):
    pull_request: bool = False
    diff_sha256: Label | None = Field(None, description="The change that you read. Another is refused.")


class PullRequestState(Word):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


class Committed(Output):
    commit: str
    by: str
    at: datetime
    url: str | None = Field(description="The pull request, if one was opened instead.")


class Merged(Committed):
    """With a `url`, the other fields say how that pull request stands. Once it is merged, `commit` is GitHub's."""

    state: PullRequestState | None = None
    problem: str | None = Field(None, description="Why it needs a human.")
    delay: str | None = Field(None, description="Why the last look at it failed, if that passes by itself.")
    rounds: int = Field(0, description="How many fix rounds it has led to.")
    unpushed: bool = Field(False, description="The run has a fix, or is making one, that the request lacks.")
    head: str | None = Field(None, description="The latest commit of its branch that the run's diff accounts for.")
    handled: list[str] = Field([], description="The keys of the checks, comments and conflicts that were acted on.")

    @model_validator(mode="after")
    def _open_at_first(self) -> Self:
        self.state = self.state or (PullRequestState.OPEN if self.url else None)
        return self


class Needs(Word):
    # Only whether it is open, merged or closed.
    STATE = "state"
    # The same, and soon, since a fix is pushed once it is known to be open.
    PUSH = "push"
    FEEDBACK = "feedback"
    # It has no round left, so its feedback comes without logs and without a diff.
    ROOM = "room"


class InRepository(Input):
    repository: Repository | None = None


class OnBase(Input):
    repository: Repository
    base: Line


class FollowedOut(Output):
    run: UUID
    label: str
    url: str
    base: str | None
    state: PullRequestState
    commit: str
    needs: Needs = Field(description="`feedback` if a report may start a fix round. With `room`, none is left.")
    handled: list[str]


class Point(Input):
    """A failed check, a comment or a conflict."""

    key: Line = Field(description="Each is acted on once.")
    text: Content
    log: Prose = Field("", description="The end of what a failed check printed.")


class PullRequestReport(Input):
    url: Address
    state: PullRequestState | None = Field(None, description="Leave it out if GitHub could not be asked.")
    commit: Commit | None = Field(None, description="The one that merged it.")
    trouble: Content | None = Field(None, description="Without `state`: a cause that a human must mend.")
    delay: Content | None = Field(None, description="Without `state`: a cause that passes by itself.")
    feedback: list[Point] = Field([], max_length=500)
    standing: list[Line] = Field([], max_length=5000, description="The keys that were acted on and still stand.")
    unverified: Several[Line] = Field([], description="Commenters of whom GitHub would not say if they may write.")
    head: Commit | None = Field(None, description="With `feedback`: the commit that its branch is at.")
    base_commit: Commit | None = None
    diff: Diff | None = Field(None, description="The whole branch against `base_commit`, with any conflict marked.")
    conflicts: Several[Content] = []


class Reverted(Committed):
    """The commit that undid a merge."""

    merge: Merged = Field(description="What it undid.")


class DeliveryState(Word):
    # It has passed, and nobody has asked to merge it.
    READY = "ready"
    # It is blocked, unreviewed or stopped.
    NOT_MERGED = "not_merged"
    MERGING = "merging"
    # Its merge was refused or stopped, or met a conflict.
    REFUSED = "refused"
    PULL_REQUEST_OPEN = "pull_request_open"
    PULL_REQUEST_CLOSED = "pull_request_closed"
    MERGED = "merged"
    REVERTING = "reverting"
    REVERTED = "reverted"
    # A later run carries it on.
    SUPERSEDED = "superseded"
    DROPPED = "dropped"


class DeliveryOut(Output):
    state: DeliveryState
    heading: str = Field(description="The state in words, such as `Not merged`.")
    reason: str | None = Field(description="Why it is not merged. For a merged change, why a revert did not happen.")
    settled: bool = Field(description="Its branch is no longer needed.")


class RunLabels(Input):
    runs: str = Field(max_length=2000, description="Labels, separated by commas.")


class SettledRun(Output):
    id: UUID
    label: str
    base_commit: str | None
