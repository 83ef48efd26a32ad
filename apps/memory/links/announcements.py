"""How much a note announces a change, as "builds have gone over to Bazel" does, read from its vector.

The embedding model is shown announcements and plain statements about the same things. What is left of their difference
is the announcing, in whichever words.
"""

from collections.abc import Sequence

import numpy as np

from apps.llm import embeddings
from apps.llm.embeddings import Vectors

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

# By model: the mean of the plain statements, and the way from there to the mean of the announcements.
_axes: dict[str | None, tuple[Vectors, Vectors]] = {}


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
