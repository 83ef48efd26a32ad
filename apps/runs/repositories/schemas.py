from datetime import datetime
from uuid import UUID

from pydantic import Field

from apps.core.fields import Amount, Input, Label, Line, Output, Several
from apps.hives.vocabulary import Word
from apps.runs.steps.outputs import Checks, Commit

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


class Merged(Output):
    commit: str
    by: str
    at: datetime
    url: str | None = Field(description="The pull request, if one was opened instead.")


class Reverted(Merged):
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
