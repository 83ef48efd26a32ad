"""How much a note announces a change, as "builds have gone over to Bazel" does, read from its vector.

The embedding model is shown announcements and plain statements about the same things. What is left of their difference
is the announcing, in whichever words. News about a thing need not touch what an earlier note says of it, though.
"""

from collections.abc import Sequence

import numpy as np

from apps.llm import embeddings
from apps.llm.embeddings import Vectors
from apps.memory.links import topics
from apps.memory.links.topics import Wording

ANNOUNCING = (
    *("{0} has changed to {1}.", "{0} was moved, and is now {1}.", "From now on, {0} is {1}.", "{0} is now {1}."),
    *("We switched {0} to {1}.", "{0} was replaced: it is {1} instead.", "{0} is no longer what it was, but {1}."),
    *("{0} has been updated to {1}.", "{0} was postponed, raised or renamed to {1}.", "These days {0} is {1}."),
    *("We migrated {0} to {1}.", "{1} took over as {0}."),
)
PLAIN = (
    *("{0} is {1}.", "We have {0} {1}.", "{0} was {1} last week.", "{0} has {1} in it.", "{0} is used for {1}."),
    *("Somebody asked about {0} and {1}.", "We checked {0}, which is {1}.", "{0} was tested with {1}."),
    *("{0} has been working with {1}.", "{0} failed, and was repaired with {1}.", "{0} must be {1}."),
    "{0} was added, and {1} was deleted.",
)
THINGS = (
    (("the meeting", "at noon"), ("the price", "forty"), ("the server", "in the basement"), ("the library", "Alpha")),
    (("the contact", "Sam"), ("the limit", "ten"), ("the colour", "green"), ("the deadline", "in May")),
)

# News is an aside if it is less near than this. It is set low, because an outdated note that leads does more harm.
SAME_MATTER = 0.125

# By model: the mean of the plain statements, and the way from there to the mean of the announcements.
_axes: dict[str | None, tuple[Vectors, Vectors]] = {}


class Announcements:
    """Compares some entries, by their numbers. Without vectors none of them announces anything."""

    def __init__(self, numbers: Sequence[int], vectors: Vectors | None) -> None:
        self.vectors = {} if vectors is None else dict(zip(numbers, vectors, strict=True))
        self.scores = dict(zip(numbers, [0] * len(numbers) if vectors is None else scores(vectors), strict=True))

    def announces(self, earlier: int, later: int) -> bool:
        return topics.announces(self.scores[earlier], self.scores[later])

    def is_aside(self, earlier: int, later: int, said: Wording, news: Wording) -> bool:
        """Whether the news is of another matter, as "now printed in blue" is beside "expire after a year".

        The words that the two share name their subject, so only the rest is compared: with each other, and each with
        the other's whole note.
        """
        if not (rests := topics.rests(said, news)) or (vectors := embeddings.embed_fresh(rests)) is None:
            return False
        old, new = vectors
        cosine = float(old @ new + old @ self.vectors[later] + self.vectors[earlier] @ new) / 3
        return (cosine - embeddings.floor()) / (1 - embeddings.floor()) < SAME_MATTER


def scores(vectors: Vectors) -> list[float]:
    """About 0 for a plain statement and 1 for an announcement. It is 0 where there is no vector or no model."""
    if (model := embeddings.model_name()) not in _axes:
        plain, announcing = _mean(PLAIN), _mean(ANNOUNCING)
        if plain is None or announcing is None:
            return [0] * len(vectors)
        _axes[model] = plain, announcing - plain
    origin, way = _axes[model]
    return np.nan_to_num(np.vecdot(vectors - origin, way) / np.vecdot(way, way)).tolist()


def _mean(forms: Sequence[str]) -> Vectors | None:
    texts = [form.format(*thing).capitalize() for place, form in enumerate(forms) for thing in THINGS[place % 2]]
    return None if (vectors := embeddings.embed_fresh(texts)) is None else vectors.mean(axis=0)
