"""A run as Markdown, put together by code from what the reader may see. Whatever an agent wrote is fenced."""

from collections.abc import Iterator, Sequence
from uuid import UUID

from apps.core.markdown import fenced, literal, table
from apps.decisions.schemas import ProposalOut
from apps.hives.models import Agent
from apps.runs import runs
from apps.runs.councils import story
from apps.runs.flows.registry import Flow
from apps.runs.schemas import CouncilSeat, RunOut, Speech

Sections = dict[str, Sequence[str]]


def write(reader: Agent, reference: str | UUID) -> str:
    run = runs.get(reader, reference)
    parts = [
        f"# {run.label}: {(run.verdict.outcome if run.verdict else run.status).replace('_', ' ')}",
        f"Flow {run.flow}; {run.usage.tokens:,} tokens, {run.usage.in_words}.",
    ]
    if run.flow == Flow.COUNCIL:
        links = [str(link) for link in (story.successor(run), *story.follow_ups(run)) if link]
        parts += [*story.write(run, links), "# The record"]
    for title, blocks in (_council(run) if run.flow == Flow.COUNCIL else _work(run)).items():
        parts += [f"## {title}", *(blocks or ["None."])]
    return "\n\n".join(parts) + "\n"


def _work(run: RunOut) -> Sections:
    findings = (
        f"{each.summary}\n{each.category} {each.severity}, by {each.reviewer}; "
        f"{each.verification or 'unverified'}. {each.reason or ''}{' It was fixed.' if each.fixed else ''}"
        for each in run.findings
    )
    steps = [(step.key, step.status, step.agent or "", step.attempt, step.cause or "") for step in run.steps]
    sections: Sections = {
        "Objective": _texts(run.objective),
        "Attachments": [literal(", ".join(file.name for file in run.attachments))] if run.attachments else [],
        "Verdict": _verdict(run),
        "Done when": _texts(*(each.summary for each in run.criteria)),
        "Repository": _repository(run),
        "Checks": _checks(run),
        "Steps": [table(("Step", "Status", "Agent", "Attempts", "Cause"), steps)],
        "Notes": _notes(run),
        "Work": _texts(run.merged_text),
        "Findings": _texts(*findings),
        "Votes": [block for vote in run.votes for block in (*_texts(vote.question), *_vote(vote))],
        "Diff": _texts(run.diff),
    }
    return {title: blocks for title, blocks in sections.items() if blocks}


def _repository(run: RunOut) -> list[str]:
    merged = run.merged
    facts = {
        "Repository": run.repository,
        "Base": " at ".join(filter(None, [run.base, run.base_commit])),
        "Branch": run.branch,
        "Pull request": merged and merged.url,
        "Merged": merged and f"{merged.commit}, by {merged.by} at {merged.at:%Y-%m-%d %H:%M} UTC",
    }
    if run.delivery and run.delivery.reason:
        facts.setdefault(run.delivery.heading, run.delivery.reason)
    if merged and merged.url:  # A pull request is only proposed.
        facts["Proposed"] = facts.pop("Merged")
    lines = [f"- {name}: {literal(value)}" for name, value in facts.items() if value]
    return ["\n".join(lines)] if lines else []


def _checks(run: RunOut) -> list[str]:
    rows = [
        (
            each.name,
            each.command,
            each.round,
            each.status + ", also on the base" * bool(each.failed_on_base),
            f"{each.seconds:.1f}",
        )
        for each in run.checks
    ]
    failed = (each for each in run.checks if not each.passed and each.round == run.checks[-1].round)
    outputs = [block for each in failed for block in _said(each.name, "printed", each.output)]
    return [table(("Check", "Command", "Round", "Result", "Seconds"), rows), *outputs] if rows else []


def _council(run: RunOut) -> Sections:
    panel = [(each.agent, each.persona, each.method, "yes" if each.devils_advocate else "") for each in run.seats]
    dissent = run.verdict.dissent if run.verdict else []
    findings = [block for voice in dissent for block in _said(voice.agent, voice.in_words, voice.rationale)]
    if run.synthesis:
        findings += ["The synthesis is one agent's account. It is not the verdict.", *_texts(run.synthesis)]
    return {
        "Panel": [table(("Seat", "Persona", "Method", "Devil's advocate"), panel)],
        "Agenda": [
            *_texts(run.objective),
            literal(f"Options: {', '.join(run.options or ['none yet'])}. Rule: {run.rule}."),
            *_notes(run),
        ],
        "Positions": [block for seat in run.seats for block in _position(seat)],
        "Discussion": list(_discussion(run.seats)),
        "Vote table": [block for vote in run.votes for block in _vote(vote)],
        "Findings": findings,
        "Verdict": _verdict(run),
        "Signatures": [table(("Seat", "Signed"), _signatures(run))],
    }


def _position(seat: CouncilSeat) -> list[str]:
    blocks = []
    speeches: list[Speech | None] = [each for each in (seat.answer, seat.position) if each]
    for speech in speeches or [None]:
        if speech and (said := speech.said):
            how = f"for {said['stance']}" if "stance" in said else "answers"
            blocks += [*_said(seat.agent, how, said.get("answer")), *_texts(said["argument"], said.get("risk"))]
        else:
            blocks += _said(seat.agent, _progress(speech))
    return blocks


def _discussion(seats: Sequence[CouncilSeat]) -> Iterator[str]:
    for index in range(max(len(seat.rebuttals) for seat in seats)):
        yield f"### Round {index + 1}"
        for seat in (seat for seat in seats if index < len(seat.rebuttals)):
            said = seat.rebuttals[index].said
            yield from _said(seat.agent, f"now for {said['stance']}" if said else _progress(seat.rebuttals[index]))
            for reply in said["replies"] if said else ():
                yield from _said(reply["to"], "said", reply["quote"])
                yield from _said(seat.agent, "answers", reply["reply"])


def _vote(vote: ProposalOut) -> list[str]:
    rows = [
        (
            seat.agent or "the queen",
            seat.weight,
            seat.choice or ("sealed" if seat.voted else "none"),
            "late" * seat.late,
        )
        for seat in vote.seats
    ]
    reasons = (_said(seat.agent or "", f"for {seat.choice}", seat.rationale) for seat in vote.seats if seat.rationale)
    heading = literal(f"{vote.label}, {vote.rule}. {vote.headline}.")
    return [
        heading,
        table(("Seat", "Weight", "Ballot", "Remark"), rows),
        *(block for said in reasons for block in said),
    ]


def _signatures(run: RunOut) -> list[tuple[str, str]]:
    rows = []
    for seat in run.seats:
        dissent = seat.ballot and seat.ballot.said and seat.ballot.said["dissent"]
        rows.append((seat.agent, _progress(seat.ballot) + (f"; {dissent}s its objection" if dissent else "")))
    for vote in run.votes:
        rows += [(seat.agent, "voted in the queen's seat") for seat in vote.seats if seat.queen and seat.agent]
        rows += [(vote.closed_by, f"closed it as {vote.status}. {vote.reason or ''}")] if vote.closed_by else []
    return rows


def _progress(speech: Speech | None) -> str:
    if speech is None:
        return "not asked yet"
    if speech.status == "done" and speech.at:
        return f"{'handed in' if speech.said else 'sealed, handed in'} at {speech.at:%Y-%m-%d %H:%M:%S} UTC"
    return f"{speech.status}: {speech.cause}" if speech.cause else speech.status


def _verdict(run: RunOut) -> list[str]:
    verdict = run.verdict
    return (
        _texts(verdict.summary, verdict.checks, *verdict.reasons, *verdict.waivers, *verdict.notes) if verdict else []
    )


def _notes(run: RunOut) -> list[str]:
    return [block for note in run.notes for block in (*_said(note.author, "steers", note.text), literal(note.in_words))]


def _said(who: str, how: str, text: str | None = None) -> list[str]:
    return [f"**{literal(who)}** {literal(how)}", *_texts(text)]


def _texts(*passages: str | None) -> list[str]:
    return [fenced("text", passage) for passage in passages if passage]
