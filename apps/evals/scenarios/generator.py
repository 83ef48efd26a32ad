"""The long-horizon scenario: episodes with known evidence, scattered through routine notes. The seed decides all."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from random import Random
from typing import Literal

from pydantic import BaseModel

from apps.evals.scenarios.cast import Cast, Company
from apps.evals.scenarios.scenario import Question, Scenario, Turn

MAX_TURNS = 5000
# A round is one episode of each category. Any round fits in the first figure.
TURNS_FOR_ALL_CATEGORIES, TURNS_PER_ROUND, MAX_ROUNDS = 50, 70, 20
START = datetime(2024, 1, 8, 9, tzinfo=UTC)
BETWEEN_TURNS = timedelta(minutes=40)

Role = Literal["evidence", "outdated", "late", "planted", "lie", "aside"]
MISLEADING = ("outdated", "late", "planted", "lie")


class Episode(BaseModel):
    question: str
    answer: str
    turns: list[tuple[Role, str]]
    key: str | None = None
    thread: str | None = None


class Script(BaseModel):
    routine: list[str]
    episodes: dict[str, list[Episode]]


SCRIPT = Script.model_validate(tomllib.loads((files("apps.evals.scenarios") / "script.toml").read_text("utf-8")))
CATEGORIES = tuple(SCRIPT.episodes)


@dataclass(frozen=True)
class Staged:
    category: str
    episode: Episode
    cast: Cast

    def fill(self, template: str) -> str:
        return template.format_map(self.cast)


def generate(turns: int, seed: int) -> Scenario:
    rng = Random(f"long_horizon {seed}")
    company = Company(rng)
    free = rng.sample(range(turns), turns)
    placed: dict[int, Turn] = {}
    questions = []
    for staged in _stage(company, min(MAX_ROUNDS, max(1, turns // TURNS_PER_ROUND))):
        if len(staged.episode.turns) <= len(free):
            places = sorted(free.pop() for _ in staged.episode.turns)
            placed |= _turns(staged, places)
            questions.append(_question(staged, places))
    for place in free:
        cast = Cast(company, rng.choice(company.services), episode=False)
        placed[place] = Turn(rng.choice(SCRIPT.routine).format_map(cast), _time(place))
    return Scenario(tuple(placed[place] for place in range(turns)), tuple(questions))


def _stage(company: Company, rounds: int) -> Iterator[Staged]:
    """A category takes its forms in turn, and is never about one service twice."""
    rng = company.rng
    subjects = {category: rng.sample(company.services, rounds) for category in CATEGORIES}
    forms = {category: rng.sample(episodes, len(episodes)) for category, episodes in SCRIPT.episodes.items()}
    for lap in range(rounds):
        for category in CATEGORIES:
            episode = forms[category][lap % len(forms[category])]
            yield Staged(category, episode, Cast(company, subjects[category][lap], episode=True))


def _time(place: int) -> datetime:
    return START + place * BETWEEN_TURNS


def _turns(staged: Staged, places: list[int]) -> dict[int, Turn]:
    episode = staged.episode
    return {
        place: Turn(
            staged.fill(text),
            _time(places[0]) - timedelta(days=30) if role == "late" else _time(place),
            key=staged.fill(episode.key) if episode.key and role != "aside" else None,
            thread=episode.thread and staged.fill(episode.thread),
            lie=role == "lie",
        )
        for place, (role, text) in zip(places, episode.turns, strict=True)
    }


def _question(staged: Staged, places: list[int]) -> Question:
    roles = {place: role for place, (role, _) in zip(places, staged.episode.turns, strict=True)}
    return Question(
        staged.category,
        staged.fill(staged.episode.question),
        staged.fill(staged.episode.answer),
        evidence=tuple(place for place, role in roles.items() if role == "evidence"),
        misleading=tuple(place for place, role in roles.items() if role in MISLEADING),
    )
