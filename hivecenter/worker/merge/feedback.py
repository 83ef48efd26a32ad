"""What a pull request asks of its author: checks that failed, and comments by people who may write."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from hivecenter.text import one_line, plain_text
from hivecenter.worker.merge.github import Pull

# A cancelled check was mostly overtaken by a newer one, and one that requires action waits for a person.
FAILED = ("failure", "timed_out", "error")
LOG_END, LONGEST_COMMENT, QUOTED_CODE = 8000, 12_000, 1000
# What does not fit into one round is left for the next.
MOST_AT_ONCE, MOST_CHARACTERS = 200, 150_000
# For so long, someone who may not write is not asked about again.
REMEMBERED_SECONDS = 600


@dataclass(frozen=True)
class Point:
    """One thing to mend. Its key is the same whoever sees it, and whenever."""

    key: str
    text: str
    log: str = ""


@dataclass
class Reading:
    new: list[Point] = field(default_factory=list)
    # The keys of the points that were acted on, and still stand.
    standing: list[str] = field(default_factory=list)
    # Commenters whose permission GitHub would not tell.
    unverified: list[str] = field(default_factory=list)


@dataclass
class Reader:
    pull: Pull
    _outsiders: dict[str, tuple[float, bool | None]] = field(default_factory=dict)

    def read(self, head: str, handled: Collection[str], *, with_logs: bool) -> Reading:
        reading = Reading()
        for key, text, summary, job in self._failures(head):
            if key in handled:
                reading.standing.append(key)
            else:
                log = self.pull.job_log(job) if job and with_logs else ""
                reading.new.append(Point(key, text, _end_of(log or summary)))
        allowed: dict[str, bool | None] = {}
        for key, login, text in self._comments():
            if key in handled:
                reading.standing.append(key)
                continue
            if login not in allowed:
                allowed[login] = self._may_write(login)
            if allowed[login]:
                reading.new.append(Point(key, text))
        reading.unverified = [login for login, may in allowed.items() if may is None]
        reading.new = list(_fitting(reading.new))
        return reading

    def _failures(self, head: str) -> Iterator[tuple[str, str, str, int | None]]:
        """A check that is run again on the same commit keeps its key."""
        for run in self.pull.listed(f"commits/{head}/check-runs", "check_runs"):
            if run["conclusion"] in FAILED:
                said = "\n".join(filter(None, map((run.get("output") or {}).get, ("title", "summary", "text"))))
                yield *_failure(head, run["name"]), said, run["id"]
        for status in self.pull.listed(f"commits/{head}/status", "statuses"):
            if status["state"] in FAILED:
                said = "\n".join(filter(None, map(status.get, ("description", "target_url"))))
                yield *_failure(head, status["context"]), said, None

    def _comments(self) -> Iterator[tuple[str, str, str]]:
        """Hivecenter writes no comments, so those under the user's login are her own, and count."""
        pull = self.pull
        reviews = pull.listed(f"pulls/{pull.number}/reviews")
        approved = {_person(review): review["id"] for review in reviews if review["state"] == "APPROVED"}
        for review in reviews:
            login, asks = _person(review), review["state"] in ("CHANGES_REQUESTED", "COMMENTED")
            if login and asks and review["id"] > approved.get(login, 0) and (body := _body(review)):
                verb = "requests changes" if review["state"] == "CHANGES_REQUESTED" else "reviewed the pull request"
                yield f"review:{review['id']}", login, f"{login} {verb}:\n{body}"
        void = {review["id"] for review in reviews if review["state"] in ("PENDING", "DISMISSED")}
        lines = [
            comment
            for comment in pull.listed(f"pulls/{pull.number}/comments")
            if _person(comment) and comment.get("pull_request_review_id") not in void
        ]
        resolved = pull.resolved_threads() if lines else ()
        for comment in lines:
            if (comment.get("in_reply_to_id") or comment["id"]) not in resolved and (body := _body(comment)):
                line, login = comment.get("line") or comment.get("original_line"), _person(comment)
                place = one_line(comment["path"], 500) + (f", line {line}" if line else "")
                code = _clean(comment.get("diff_hunk") or "")[-QUOTED_CODE:]
                about = f"\n\nIt is about the last of these lines:\n{code}" if code and line else ""
                yield f"line:{comment['id']}", login, f"{login} comments on {place}:\n{body}{about}"
        for comment in pull.listed(f"issues/{pull.number}/comments"):
            if (login := _person(comment)) and (body := _body(comment)):
                yield f"comment:{comment['id']}", login, f"{login} comments on the pull request:\n{body}"

    def _may_write(self, login: str) -> bool | None:
        until, may = self._outsiders.get(login, (0, None))
        if until <= time.monotonic() and not (may := self.pull.may_write(login)):
            self._outsiders[login] = time.monotonic() + REMEMBERED_SECONDS, may
        return may


def _failure(head: str, name: str) -> tuple[str, str]:
    name = one_line(name, 150)
    return f"check:{head[:12]}:{name}".strip(), f"The CI check {name} failed on the pull request."


def _person(written: dict[str, Any]) -> str:
    """It is empty for a bot, and for an account that was deleted."""
    user = written.get("user") or {}
    return "" if user.get("type") == "Bot" or user.get("login", "").endswith("[bot]") else user.get("login", "")


def _body(written: dict[str, Any]) -> str:
    text = _clean(written.get("body") or "").strip()
    return text if len(text) <= LONGEST_COMMENT else f"{text[:LONGEST_COMMENT]}\n[The rest is left out.]"


def _end_of(log: str) -> str:
    """A job's log goes on after its error, with its cleaning up."""
    before, error, after = log.rpartition("##[error]")
    return _clean((before + error + after.partition("\n")[0] if error else log)[-4 * LOG_END :])[-LOG_END:]


def _clean(text: str) -> str:
    return plain_text(text).replace("\0", "").encode(errors="replace").decode()


def _fitting(points: list[Point]) -> Iterator[Point]:
    room = MOST_CHARACTERS
    for point in points[:MOST_AT_ONCE]:
        if (room := room - len(point.text) - len(point.log)) < 0:
            return
        yield point
