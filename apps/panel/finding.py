"""Finding runs and proposals by their label or by words in their text."""

from collections.abc import Mapping

from django.db.models import Q

from apps.hives.fields import Input, Prose
from apps.hives.models import Numbered

MOST_WORDS = 20


class Typed(Input):
    q: Prose = ""


def matches(model: type[Numbered], column: str, parameters: Mapping[str, str]) -> Q:
    """Every word must stand in the text, in any order. With no words, everything matches."""
    if not (text := Typed(q=parameters.get("q", "")).q):
        return Q()
    return model.called(text) | Q(*(Q(**{f"{column}__icontains": word}) for word in text.split()[:MOST_WORDS]))
