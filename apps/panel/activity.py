"""Events as short sentences."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from apps.hives.models import Event

# What the actor did. The label of the subject, where there is one, follows as a link.
PHRASES = {
    "hive.created": "created the hive",
    "hive.updated": "changed the hive's settings",
    "agent.joined": "added {subject}",
    "agent.updated": "changed {subject}",
    "agent.removed": "removed {subject}",
    "agent.token_replaced": "replaced the token of {subject}",
    "entry.written": "wrote {kind}",
    "entry.pin_skipped": "had no room to pin",
    "entry.consolidated": "folded stale entries into",
    "entry.withdrawn": "withdrew the summary",
    "memory.purged": "purged {count} long-expired entries",
    "model.failed": "could not use the model {subject}",
    "consolidation.done": "finished consolidation",
    "consolidation.failed": "could not finish consolidation",
    "consolidation.queued": "started consolidation",
    "consolidation.undone": "undid consolidation",
    "proposal.voted": "voted in",
    "proposal.equivocated": "cast two different ballots in",
    "proposal.round": "ended round {round} of",
    "proposal.awaiting_queen": "needs the queen's vote in",
    "proposal.awaiting_sign_off": "needs a sign-off for",
}
PLACES = {
    "entry": "memory/?entry={subject}",
    "proposal": "decisions/{subject}/",
    "consolidation": "memory/#consolidations",
}
DETAILS = ("headline", "cause", "reason", "excerpt")


@dataclass(frozen=True)
class Line:
    seq: int
    at: datetime
    actor: str
    phrase: str
    label: str | None
    place: str
    detail: str | None
    reason: str | None


def describe(event: Event) -> Line:
    area, _, verb = event.type.partition(".")
    facts = defaultdict(str, event.data, subject=event.subject)
    phrase = PHRASES.get(event.type, verb.replace("_", " "))
    if event.type == "proposal.voted" and facts["choice"]:
        phrase = "voted {choice}, too late, in" if facts["late"] else "voted {choice} in"
    details = ("question",) if event.type == "proposal.opened" else DETAILS
    return Line(
        event.seq,
        event.at,
        event.actor,
        phrase.format_map(facts),
        facts["label"],
        PLACES.get(area, "").format_map(facts),
        next((facts[name] for name in details if facts[name]), None),
        facts["reason"],
    )
