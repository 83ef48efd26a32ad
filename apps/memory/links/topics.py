"""Whether two notes are on one topic, by how near they are and by the words that they share.

This never decides that they agree, or that one is wrong. It takes the writer, a human or a model to say so.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, lru_cache
from itertools import pairwise

from apps.memory.search.clues import WEEKDAYS
from apps.memory.search.words import terms

# This much of a note is compared.
OPENING = 600
# A link needs more than this nearness: the cosine similarity, or without vectors the share of words.
NEAR = 0.5
# This cosine is enough for a short, later note that shares two words, or one if both notes hold a figure.
FAIRLY_NEAR = 0.35
# A note that has more than this share of its words in common with another has most of them in common.
MOST = 0.6
# An update may leave out this many words of the older note.
UNSAID = 4
# Notes whose nearness differs by less than this are about as near.
MARGIN = 0.1
# If this many other notes share the same words, those words are a stock phrase or a name, and no topic.
CROWD = 3
# An agent's note that is this near to a human's may contradict it.
CONTESTING = 0.6
# A later note announces a change if its score for that exceeds half the earlier note's by this much.
ANNOUNCING = 0.3


class Likeness(StrEnum):
    # Their text and data are equal.
    SAME = "same"
    # They count as one if a judge says so.
    RELATED = "related"
    # They stay two even then: their keys, threads or numbers differ, or they hold more than a judge reads.
    DIFFERING = "differing"
    # An agent's note may contradict a human's earlier word. She is asked unless a model finds that it does not.
    CONTESTING = "contesting"
    # An agent wrote under the key of a human's word, and its entry waits in the key's history for her to choose.
    HELD_BACK = "held_back"


class Bearing(StrEnum):
    """What the later of two linked notes does to the earlier."""

    # It announces a change.
    CHANGES = "changes"
    # It speaks of the same, in much the same words or sense.
    CLOSE = "close"
    # It only shares the topic.
    LOOSE = "loose"
    # It brings news of the same subject, but of another matter.
    ASIDE = "aside"


@dataclass(slots=True, eq=False)
class Wording:
    """A note's stems without stop words. `frame` has them in order and without the figures."""

    frame: tuple[str, ...]
    words: frozenset[str]
    figures: frozenset[str]
    # These words follow a figure, as in "2 approvals".
    counted: frozenset[str]
    terms: frozenset[str]
    text: str
    # Its text without spaces and hyphens.
    letters: str

    def overlap(self, other: "Wording") -> float:
        """The share of the shorter note's words that the other holds."""
        return len(self.words & other.words) / (min(len(self.words), len(other.words)) or 1)

    def repeats(self, other: "Wording") -> bool:
        """The two have the same words, whichever figures and days they name, as the notes of a series do."""
        return not (self.words ^ other.words).difference(WEEKDAYS)

    def swapped(self, other: "Wording") -> set[str]:
        """If the other is the same sentence with a few other words in it, the words of this one that it lacks."""
        if len(self.frame) != len(other.frame):
            return set()
        differing = [ours for ours, theirs in zip(self.frame, other.frame, strict=True) if ours != theirs]
        return set(differing) - other.words if 2 * len(differing) <= len(self.frame) else set()


@dataclass(frozen=True, slots=True)
class Nearby:
    wording: Wording
    # None where there are no vectors to compare.
    cosine: float | None
    earlier: bool = True
    # The later of the two announces a change.
    changes: bool = False


@lru_cache(6000)
def read(text: str) -> Wording:
    found = terms(text[:OPENING])
    frame = tuple(term for term in found if not term[0].isdigit())
    counted = frozenset(word for figure, word in pairwise(found) if figure[0].isdigit()).intersection(frame)
    words, held, letters = (
        frozenset(frame),
        frozenset(found),
        text[:OPENING].casefold().replace("-", "").replace(" ", ""),
    )
    return Wording(frame, words, held - words, counted, held, text, letters)


def nearness(note: Wording, other: Nearby) -> float:
    if note.words and note.words == other.wording.words:
        return 1
    if other.cosine is not None:
        # One sentence with another name in it, such as another tool's, can be far by its vector.
        one_swap = len(note.frame) > 2 and len(note.swapped(other.wording)) == 1
        return max(other.cosine, note.overlap(other.wording)) if one_swap else other.cosine
    ours, theirs = note.terms, other.wording.terms
    return max(note.overlap(other.wording), len(ours & theirs) / (min(len(ours), len(theirs)) or 1))


def same_topic(note: Wording, nearby: Sequence[Nearby]) -> list[int]:
    """The indexes of the nearby notes that are on the note's topic, the nearest first.

    Such a note is near, and shares most of its words, or else a word that no crowd of other notes shares as well.
    """
    near = [nearness(note, other) for other in nearby]
    shared = [note.words & other.wording.words for other in nearby]
    # A series is no crowd.
    others = [place for place, other in enumerate(nearby) if not other.wording.repeats(note)]

    def stands_out(place: int) -> bool:
        side = (at for at in others if nearby[at].earlier == nearby[place].earlier)
        return sum(near[at] > near[place] - MARGIN and shared[at] >= shared[place] for at in side) <= CROWD

    def is_near(place: int) -> bool:
        if near[place] > NEAR:
            return True
        other = nearby[place]
        # A unit that both count in, such as minutes, ties nothing.
        units = note.counted & other.wording.counted
        ties = len(shared[place] - units) + bool(note.figures and other.wording.figures)
        later = note if other.earlier else other.wording
        # A long note shares two words with many others by chance, but a series has begun somewhere.
        is_short = len(later.words) <= 2 * UNSAID or (other.earlier and len(others) < len(nearby))
        return ties > 1 and is_short and (other.cosine or 0) > FAIRLY_NEAR and stands_out(place)

    wordings = [note, *(other.wording for other in nearby)]

    @cache
    def blanks(one: Wording) -> list[set[str]]:
        value = set(() if one.figures else one.frame[-1:])  # Without a figure, the last word is the value.
        return [blank for each in wordings if (blank := one.swapped(each) - value)]

    def is_about_another(one: Wording, other: Wording) -> bool:
        """It is a sentence that is filled in for many things, as a status line is, and the other names another."""
        # A weekday tells two notes apart only if each names one.
        ignored = WEEKDAYS if other.words.isdisjoint(WEEKDAYS) else ()
        return sum(blank.isdisjoint(other.words) for blank in blanks(one) if blank.difference(ignored)) >= CROWD

    found = [
        place
        for place, other in enumerate(nearby)
        if other.changes or (shared[place] and is_near(place))
        if not is_about_another(note, other.wording)
        if (note.overlap(other.wording) > MOST or stands_out(place)) and not is_about_another(other.wording, note)
    ]
    return sorted(found, key=lambda place: -near[place])


def announces(earlier: float, later: float) -> bool:
    """By the scores of two notes, whether the later announces a change. Some subjects score high by themselves."""
    return later > max(earlier + ANNOUNCING / 2, earlier / 2 + ANNOUNCING)


def is_changed(announcement: Wording, earlier: Wording, cosine: float | None, nearest: float) -> bool:
    """Whether an announcement is about this earlier note, given the cosine of the nearest one.

    If the two are only fairly near, it must name the note's subject alone: "release notes" are no "release".
    """
    if cosine is None or cosine < nearest - MARGIN / 2:
        return False
    qualifying = {word for word, following in _adjacent(announcement.text) if following not in earlier.words}
    return cosine > NEAR or (cosine > FAIRLY_NEAR and bool(announcement.words & earlier.words - qualifying))


def rests(earlier: Wording, later: Wording) -> tuple[str, str] | None:
    """What each of two short notes alone says. It is None where the later only swaps a word or a figure."""
    unsaid, added = earlier.terms - later.terms, later.terms - earlier.terms
    swaps_a_figure = bool(earlier.figures & unsaid and later.figures & added)
    if swaps_a_figure or not unsaid or len(added) < 2 or max(len(unsaid), len(added)) > 2 * UNSAID:
        return None
    return _words_among(earlier, unsaid), _words_among(later, added)


def _words_among(note: Wording, wanted: Set[str]) -> str:
    return " ".join(word for word in note.text[:OPENING].split() if not wanted.isdisjoint(terms(word)))


def bearing(note: Wording, other: Nearby) -> Bearing:
    if other.changes:
        return Bearing.CHANGES
    return Bearing.CLOSE if other.cosine is None or nearness(note, other) >= CONTESTING else Bearing.LOOSE


def contests(hers: Wording, later: Nearby) -> bool:
    """Whether a later note on her topic may contradict hers: it is very near, or has her words with another figure.

    One that has her sentence about another thing does not: it differs in its subject, and in its value too. Nor
    does one that only repeats hers.
    """
    theirs = later.wording
    if hers.text.casefold().rstrip(".! ") == theirs.text.casefold().rstrip(".! "):
        return False
    other_figure = bool(hers.figures - theirs.figures and theirs.figures - hers.figures)
    swapped = hers.swapped(theirs)
    if len(swapped) + other_figure > 1 and not swapped.isdisjoint({*hers.frame[:1], *_qualifiers(hers, theirs)}):
        return False
    shared = hers.words & theirs.words
    same_thing = hers.overlap(theirs) > MOST or len(shared) > 1 or not hers.counted.isdisjoint(shared)
    return later.changes or nearness(hers, later) >= CONTESTING or (other_figure and same_thing)


def tells_apart(asked: Set[str], one: Wording, other: Wording) -> bool:
    """Whether a query names what `one` is about and the other is not, as "read timeout" does beside a write timeout.

    An update is often worded anew, so the other may lack a word of the query, or two if it shares most of its own. It
    may not lack the opening word or a figure, nor have another word for a qualifier or for the closing word.
    """
    if not (lacking := _lacking(asked, one, other)):
        return False
    if len(lacking) > 1 + (one.overlap(other) > MOST) or not lacking.isdisjoint({*one.frame[:1], *one.figures}):
        return True
    telling = lacking if len(lacking) > 1 else lacking & one.swapped(other)
    return not telling.isdisjoint({*_qualifiers(one, other), *one.frame[-1:]})


def names_another(asked: Set[str], one: Wording, other: Wording) -> bool:
    """Whether a change that the other announces is to something else than the query asks about.

    An announcement is worded anew, so it may lack any word of the query, unless it has its own word in that place.
    """
    lacking = _lacking(asked, one, other)
    qualified = {following for word, following in _adjacent(other.text) if word not in one.words}
    replaced = {word for word, following in _adjacent(one.text) if following in qualified}
    return not lacking.isdisjoint({*one.figures, *replaced})


def _lacking(asked: Set[str], one: Wording, other: Wording) -> Set[str]:
    """The terms of a query that `one` holds and the other does not, even as "backup" holds "back up"."""
    if not (lacking := (asked & one.terms) - other.terms):
        return lacking
    theirs = [word for word in other.words - one.words if _joins(one, word)]
    return {term for term in lacking if not _joins(other, term) and not any(term in word for word in theirs)}


def _joins(wording: Wording, word: str) -> bool:
    """Whether the note has this word in two parts."""
    if word not in wording.letters:
        return False
    pairs = pairwise(wording.text[:OPENING].casefold().replace("-", " ").split())
    return any(word in (joined := first + second) and terms(joined) == [word] for first, second in pairs)


def covers(later: Wording, older: Wording, *, announces: bool = False) -> bool:
    """Whether it can stand for the older note: it leaves little of it unsaid, or it is short and changes a figure."""
    unsaid = len(older.words - later.words)
    changes_a_figure = later.overlap(older) > MOST and bool(later.figures - older.figures and older.figures)
    return unsaid <= max(UNSAID + announces, len(older.words) / 3) or (
        changes_a_figure and len(later.words) <= 2 * UNSAID
    )


def _qualifiers(one: Wording, other: Wording) -> set[str]:
    """The words of `one` that stand directly before a word that both have, as "read" does before "timeout"."""
    return {word for word, following in _adjacent(one.text) if following in other.words}


@lru_cache(1000)
def _adjacent(text: str) -> list[tuple[str, str]]:
    """The pairs of words that no stop word separates."""
    return [(one[-1], other[0]) for one, other in pairwise(map(terms, text[:OPENING].split())) if one and other]
