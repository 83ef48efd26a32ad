"""The queen's brief. Code picks it from the seats' own words, so it is there at once and misquotes nobody."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from apps.core.markdown import literal, prose, strong, verbatim
from apps.decisions.rules.tally import ABSTAIN
from apps.runs.flows import decision
from apps.runs.schemas import CouncilSeat, RunOut, Speech
from apps.runs.steps.speeches import Dissent


@dataclass(frozen=True)
class Words:
    agent: str
    text: str
    choice: str


@dataclass(frozen=True)
class Option:
    title: str
    voters: list[str]
    best_case: Words | None
    main_risk: Words | None


@dataclass(frozen=True)
class ChangeOfMind:
    agent: str
    before: str
    after: str
    when: str
    why: str | None


@dataclass(frozen=True)
class Brief:
    options: list[Option]
    changes: list[ChangeOfMind]
    dissent: list[Words]
    absent: list[str]
    # The winner, or else the option that most seats chose.
    prevailing: str | None

    @property
    def stands(self) -> list[tuple[Words, str]]:
        """They stand under the heading "Dissent", so a plain dissenter is only said to have voted."""
        return [
            (words, decision.stand(words.choice, self.prevailing if words.choice == self.prevailing else None))
            for words in self.dissent
        ]

    @property
    def opposition(self) -> str | None:
        """What must be said before `dissent`, where that does not consist of ballots against a leading option."""
        if not self.dissent:
            return "None."
        if self.prevailing is None:
            return "No option leads, so no ballot is dissent. These are the seats' reasons."
        opposed = any(words.choice not in (self.prevailing, ABSTAIN) for words in self.dissent)
        return None if opposed else f"No seat voted against {self.prevailing}."


def of_council(run: RunOut) -> Brief:
    """For a council whose seats have voted."""
    seats, vote, holding = run.seats, run.votes[-1], _holding(run)
    ballots = [Words(seat.agent, said["rationale"], said["choice"]) for seat in seats if (said := _said(seat.ballot))]
    prevailing = vote.winner or decision.leader(ballot.choice for ballot in ballots)
    counts = Counter(ballot.choice for ballot in ballots)
    return Brief(
        [_option(title, seats, ballots) for title in sorted(vote.options, key=lambda title: -counts[title])],
        [change for seat in seats for change in _changes(seat)],
        [ballot for ballot in ballots if ballot.choice not in (prevailing, ABSTAIN) or ballot.agent in holding],
        [seat.agent for seat in seats if not _said(seat.ballot)],
        prevailing,
    )


def _holding(run: RunOut) -> list[str]:
    """A seat's last word counts, which may be its answer to one of the queen's questions."""
    words = {seat.agent: [seat.ballot, *(each.answers.get(seat.agent) for each in run.questions)] for seat in run.seats}
    said = {agent: _all(speeches) for agent, speeches in words.items()}
    return [agent for agent, each in said.items() if each and each[-1].get("dissent") == Dissent.HOLD]


def as_markdown(brief: Brief) -> str:
    return "\n\n".join([*options(brief), *changes(brief), "### Dissent", *dissent(brief)]) + "\n"


def options(brief: Brief) -> Iterator[str]:
    for option in brief.options:
        yield f"### {literal(option.title)}"
        yield f"Voted for by {literal(', '.join(option.voters))}." if option.voters else "No seat voted for it."
        for label, words in (("Best case", option.best_case), ("Main risk", option.main_risk)):
            yield (
                f"**{label}**, from {literal(words.agent)}:\n\n{prose(words.text)}"
                if words
                else f"**{label}:** no seat gave one."
            )
    if brief.absent:
        yield f"No ballot from {literal(', '.join(brief.absent))}."


def changes(brief: Brief) -> Iterator[str]:
    yield "### Who changed their mind"
    for change in brief.changes:
        moved = f"{strong(change.agent)} went from {literal(change.before)} to {literal(change.after)} {change.when}"
        yield f"{moved}:\n\n{prose(change.why)}" if change.why else f"{moved}, and gave no reason."
    if not brief.changes:
        yield "Nobody."


def dissent(brief: Brief) -> Iterator[str]:
    if brief.opposition:
        yield literal(brief.opposition)
    for words, stand in brief.stands:
        yield f"{strong(words.agent)} {literal(stand)}:\n\n{verbatim(words.text)}"


def _option(title: str, seats: Sequence[CouncilSeat], ballots: Sequence[Words]) -> Option:
    """The best case is the opening that the debate engaged with most, by a seat that stayed with it if there is one.

    The main risk is the one that its backer admits, or else the objection that was raised against it.
    """
    voters = [ballot.agent for ballot in ballots if ballot.choice == title]
    replies = [
        (seat.agent, said["stance"], reply)
        for seat in seats
        for said in _all(seat.rebuttals)
        for reply in said["replies"]
    ]
    answered = Counter(reply["to"] for agent, _, reply in replies if reply["to"] != agent)
    openings = [(seat.agent, said) for seat in seats for said in _all([seat.answer, seat.position])]
    backing = sorted(
        (opening for opening in openings if opening[1].get("stance") == title),
        key=lambda opening: (opening[0] not in voters, -answered[opening[0]]),
    )
    backers = {agent for agent, _ in backing}
    cases = [Words(agent, said["argument"], title) for agent, said in backing]
    risks = [
        *(Words(agent, said["risk"], title) for agent, said in backing if said.get("risk")),
        *(
            Words(agent, reply["reply"], stance)
            for agent, stance, reply in replies
            if reply["to"] in backers and stance != title
        ),
    ]
    # With two options, the case for the one is the case against the other.
    if len({said.get("stance") for _, said in openings} | {title}) <= 2:
        risks += [Words(agent, said["argument"], title) for agent, said in openings if said.get("stance") != title]
        risks += [ballot for ballot in ballots if ballot.choice not in (title, ABSTAIN)]
    cases += [ballot for ballot in ballots if ballot.choice == title]
    return Option(title, voters, next(iter(cases), None), next(iter(risks), None))


def _changes(seat: CouncilSeat) -> Iterator[ChangeOfMind]:
    """The case that a devil's advocate was told to make is no change of mind."""
    speech: Speech | None
    turns: list[tuple[Any, str, str | None]] = [
        (said.get("stance"), "", None) for said in _all([seat.answer or seat.position])
    ]
    for number, speech in enumerate(seat.rebuttals, 1):
        if said := _said(speech):
            turns.append((said["stance"], f"in round {number}", "\n\n".join(each["reply"] for each in said["replies"])))
    for number, speech in enumerate([*seat.replaced_ballots, seat.ballot]):
        if said := _said(speech):
            turns.append(
                (said["choice"], "after the queen's question" if number else "at the ballot", said["rationale"])
            )
    for (before, _, _), (after, when, why) in pairwise(turns):
        if before and before != after:
            later = (reason for stance, _, reason in turns if stance == after and reason)
            yield ChangeOfMind(seat.agent, before, after, when, why or next(later, None))


def _said(speech: Speech | None) -> dict[str, Any] | None:
    return speech.said if speech else None


def _all(speeches: Sequence[Speech | None]) -> list[dict[str, Any]]:
    return [said for speech in speeches if (said := _said(speech))]
