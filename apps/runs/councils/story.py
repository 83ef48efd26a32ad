"""The first part of a council's transcript: the answer, the reasons and the dissent, then the debate as prose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from uuid import UUID

from apps.core.markdown import literal, prose, strong, verbatim
from apps.decisions.models import Proposal
from apps.decisions.rules.tally import ABSTAIN
from apps.decisions.schemas import ProposalOut
from apps.runs.councils import briefs
from apps.runs.models import Run
from apps.runs.schemas import CouncilSeat, RunOut, Speech


def write(run: RunOut, links: Sequence[str]) -> Iterator[str]:
    """`links` are sentences about the runs and decisions that came before and after it."""
    vote = run.votes[-1] if run.votes else None
    brief = briefs.of_council(run) if run.brief else None
    yield from (_heading("The question"), prose(run.objective))
    if run.attachments:
        yield f"The seats were given {literal(', '.join(file.name for file in run.attachments))}."
    yield from map(literal, run.warnings)
    yield from (_heading("The answer"), *_answer(run, vote), *map(literal, links), *_queens_word(vote))
    if brief and vote:
        yield from (_heading("The reasons"), *_reasons(run, brief, vote))
        yield from (_heading("The dissent"), *briefs.dissent(brief))
    yield from (_heading("The debate"), *_openings(run), *_rounds(run.seats), *_queens_part(run))
    if brief:
        yield from briefs.changes(brief)


def _heading(title: str) -> str:
    """Underlined, because programs find the eight parts of the record by their `## `."""
    return f"{title}\n{'-' * len(title)}"


def _answer(run: RunOut, vote: ProposalOut | None) -> Iterator[str]:
    if vote and vote.closed_at and vote.status != "cancelled":
        yield strong(f"{vote.headline}.")
        if vote.advisory and vote.winner and not vote.ratified:
            yield f"It only advises. {literal(vote.advisory_reason)}"
        if not run.finished_at:
            yield literal(run.summing_up)
    elif run.verdict:
        yield strong(run.verdict.summary)
    elif run.finished_at:
        yield "The council was stopped before it decided."
    else:
        going = run.held or "The council is still at work."
        yield literal(f"Nothing is decided yet. {'The vote waits for the queen.' if run.awaited else going}")


def _queens_word(vote: ProposalOut | None) -> Iterator[str]:
    for seat in vote.seats if vote else ():
        if seat.queen and seat.choice:
            yield from _says(f"{strong(seat.agent)}, as queen, {_voted(seat.choice)}", seat.rationale)
    if vote and vote.closed_by and vote.status != "cancelled":
        yield from _says(f"{strong(vote.closed_by)} {'signed it off' if vote.winner else 'vetoed it'}", vote.reason)


def _reasons(run: RunOut, brief: briefs.Brief, vote: ProposalOut) -> Iterator[str]:
    if run.synthesis:
        yield from _says("One agent summed it up afterwards", run.synthesis)
    chosen = next((option for option in brief.options if option.title == vote.winner), None)
    if chosen is None:
        yield from briefs.options(brief)
        return
    for label, words in (("The best case for it", chosen.best_case), ("Its main risk", chosen.main_risk)):
        if words:
            yield from _says(f"{label}, from {strong(words.agent)}", words.text)
    if not chosen.best_case:
        yield "No seat argued for it."


def _openings(run: RunOut) -> Iterator[str]:
    yield "### Opening statements"
    for seat in run.seats:
        who, speech = _introduced(seat), seat.answer or seat.position
        if not (speech and (said := speech.said)):
            yield f"{who} {_silence(speech)}"
            continue
        if "answer" in said:
            yield from _says(f"{who} answered", f"{said['answer']}\n\n{said['argument']}")
        else:
            yield from _says(f"{who} was for {strong(said['stance'])}", said["argument"])
        if said.get("risk"):
            yield from _says("The risk that it saw in this", said["risk"])
    if run.open and run.options:
        yield "### The options"
        yield "\n".join(f"- {strong(title)}: {_backers(run, title)}" for title in run.options)
    for seat in run.seats:
        if seat.answer and seat.position and (said := seat.position.said):
            yield from _says(f"All agreed, so {strong(seat.agent)} made the case against", said["argument"])


def _backers(run: RunOut, title: str) -> str:
    names = [seat.agent for seat in run.seats if seat.answer and (seat.answer.said or {}).get("stance") == title]
    return f"from {literal(', '.join(names))}." if names else "added, so that the vote has a choice."


def _rounds(seats: Sequence[CouncilSeat]) -> Iterator[str]:
    for index in range(max(len(seat.rebuttals) for seat in seats)):
        yield f"### Rebuttals, round {index + 1}"
        for seat in (seat for seat in seats if index < len(seat.rebuttals)):
            if not (said := seat.rebuttals[index].said):
                yield f"{strong(seat.agent)} {_silence(seat.rebuttals[index])}"
                continue
            for reply in said["replies"]:
                lead = f"{strong(seat.agent)} answered {literal(reply['to'])}’s “{literal(reply['quote'])}”"
                yield from _says(lead, reply["reply"])
            if not said["replies"]:
                yield f"{strong(seat.agent)} answered nobody, and was for {literal(said['stance'])}."


def _queens_part(run: RunOut) -> Iterator[str]:
    if run.notes or run.questions:
        yield "### The queen's notes and questions"
    for note in run.notes:
        yield from _says(f"{strong(note.author)} wrote to {literal(', '.join(note.to)) or 'every seat'}", note.text)
        yield literal(note.in_words)
    for question in run.questions:
        whom = "every seat" if len(question.to) == len(run.seats) else literal(", ".join(question.to))
        yield from (f"{strong(question.by)} asked {whom}:", verbatim(question.text))
        for agent, answer in question.answers.items():
            if said := answer.said:
                yield from _says(f"{strong(agent)} answered, and {_voted(said['choice'])}", said["rationale"])
            else:
                yield f"{strong(agent)} {_silence(answer)}"


def _introduced(seat: CouncilSeat) -> str:
    persona = "devil's advocate" if seat.devils_advocate else seat.persona
    return f"{strong(seat.agent)} ({literal(', '.join(filter(None, [persona, seat.model])))})"


def _voted(choice: str) -> str:
    return "abstained" if choice == ABSTAIN else f"voted for {strong(choice)}"


def _says(lead: str, text: str | None) -> list[str]:
    return [f"{lead}:", prose(text)] if text and text.strip() else [f"{lead}."]


def _silence(speech: Speech | None) -> str:
    words = {
        "done": "has spoken, and it is still sealed.",
        "absent": "was absent.",
        "cancelled": "did not get to speak.",
    }
    return words.get(speech.status if speech else "", "has not spoken yet.")


@dataclass(frozen=True)
class Link:
    # Stands before the label in a sentence.
    words: str
    id: UUID
    label: str
    excerpt: str

    def __str__(self) -> str:
        return f"{self.words} {self.label}: {self.excerpt}"


def successor(run: RunOut) -> Link | None:
    """The later decision that has replaced this council's."""
    replaced_by = run.votes[-1].superseded_by if run.votes else None
    later = Proposal.objects.filter(id=replaced_by).first() if replaced_by else None
    if later is None:
        return None
    return Link("This decision no longer stands. It was superseded by", later.id, later.label, later.excerpt)


def follow_ups(run: RunOut) -> list[Link]:
    runs = Run.objects.only("number", "objective").order_by("number")
    earlier = runs.filter(id=run.follows) if run.follow_up and run.follows else []
    later = runs.filter(follows=run.id, settings__follow_up=True) if run.finished_at else []
    return [
        *(Link("It follows up", each.id, each.label, each.excerpt) for each in earlier),
        *(Link("It was followed up in", each.id, each.label, each.excerpt) for each in later),
    ]
