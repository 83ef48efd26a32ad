"""Whether two notes are about one topic. This never decides that they agree, or that one is wrong."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum
from functools import cached_property, lru_cache
from itertools import takewhile

from py_rust_stemmers import SnowballStemmer

from apps.memory.search import words

# A claim is read from this much of a note.
OPENING = 600

STOP = frozenset(
    """a an the of to in on at by for from with as is are was were be been being am do does did has have had it its
    this that these those there here and or but so if then than also just very we our us you your i my me they their
    them he his him she her which who whom what when where how why can could may might will would should must shall s t
    d ll m re ve about into per each every any some please no not never none nobody nothing neither nor cannot
    without""".split()  # noqa: SIM905
)
NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
stem = lru_cache(50_000)(SnowballStemmer("english").stem_word)
# These words say nothing about a note's topic.
LIGHT = frozenset(
    map(
        stem,
        """use run go get make take set add need note remember reminder fyi again confirmed currently now still always
        know happen say tell thing""".split(),  # noqa: SIM905
    )
)
# A number after one of these is a value. After any other first word, as in "Shard 2", it is part of a name.
MEASURES = LIGHT | {"version", "port", "python", "onli", "max", "limit", "timeout", "keep", "wait", "retri", "allow"}
TOKEN = re.compile(r"/?\w+(?:[./:@-]\w+)*|[.!?;:\n]")
IDENTIFIER = re.compile(r"[_./@-]|[a-z][A-Z]|[A-Za-z]\d|\d[a-z]+\d")
TENTATIVE = re.compile(
    r"\b(?:maybe|perhaps|might|suspects?|guess|suggests?|propos(?:e|es|ed|al)|pretend|suppose|hypothetically|rumou?r"
    r"|wonder(?:s|ed|ing)?|not sure|ask(?:s|ed) (?:whether|if|who|what|which|when|where|why|how))\b"
    r"|\(Status: \W*(?:superseded|deprecated|rejected|obsolete|withdrawn|draft)",
    re.IGNORECASE,
)
PERSONAL = re.compile(r"\b(?:I|[Mm]y|me|[Yy]our?)\b")
CHAT = re.compile(
    rf"{PERSONAL.pattern}|[!?](?:\s|$)|\b(?:[Yy]eah|[Yy]ep|[Ww]ow|[Hh]ey|[Tt]hanks|[Aa]greed|[Ii]t['’]s|[Tt]hat['’]s|[Hh]ere['’]s)\b"
)

# Cosine similarity: the least for a pair, the least for one that shares few words, and for one that shares only names.
NEAR, VERY_NEAR, PARAPHRASE = 0.5, 0.6, 0.7
# Shares of the shorter note's words that the other holds. The less two notes share, the nearer they must be.
SOME, HALF, MOST, NEARLY_ALL = 0.25, 0.5, 0.6, 0.8
# If this many other notes hold all the words that a pair shares, those are a stock phrase and no topic.
CROWD = 3


class Sort(Enum):
    WORD, IDENTIFIER, PROPER, FIGURE, STOP = range(5)


@dataclass(frozen=True, slots=True)
class Token:
    sort: Sort
    # The form that is compared, and the form that was written.
    unit: str
    written: str


@dataclass(frozen=True)
class Claim:
    text: str
    tokens: tuple[Token, ...]

    def of_sort(self, *sorts: Sort) -> list[str]:
        return [token.unit for token in self.tokens if token.sort in sorts]

    @cached_property
    def sequence(self) -> list[str]:
        """All that carries meaning, in order."""
        return [
            unit for unit in self.of_sort(Sort.WORD, Sort.IDENTIFIER, Sort.PROPER, Sort.FIGURE) if unit not in LIGHT
        ]

    @cached_property
    def units(self) -> frozenset[str]:
        return frozenset(self.sequence)

    @cached_property
    def identifiers(self) -> list[str]:
        return self.of_sort(Sort.IDENTIFIER)

    @cached_property
    def names(self) -> list[str]:
        return self.of_sort(Sort.IDENTIFIER, Sort.PROPER)

    @cached_property
    def figures(self) -> frozenset[str]:
        return frozenset(self.of_sort(Sort.FIGURE))

    @cached_property
    def values(self) -> frozenset[str]:
        """What an update is likely to replace."""
        return self.figures.union(self.names)

    @cached_property
    def parts(self) -> frozenset[str]:
        """The words within its identifiers."""
        return frozenset(stem(part) for name in self.identifiers for part in re.findall(r"[^\W\d_]{3,}", name))

    @cached_property
    def modifiers(self) -> frozenset[tuple[str, str]]:
        """Each word with the word that directly follows it, as in "read timeout"."""
        sorts = (Sort.WORD, Sort.PROPER, Sort.IDENTIFIER)
        return frozenset(
            (one.unit, other.unit)
            for one, other in zip(self.tokens, self.tokens[1:], strict=False)
            if one.sort in sorts and other.sort in sorts and one.unit not in LIGHT
        )

    @cached_property
    def tentative(self) -> bool:
        return is_tentative(self.text)

    @cached_property
    def chatty(self) -> bool:
        return CHAT.search(self.text) is not None


class Likeness(StrEnum):
    # Their text and data are equal.
    SAME = "same"
    # They count as one if a judge says so.
    RELATED = "related"
    # They stay two even then: their keys, threads or numbers differ, or they hold more than a judge reads.
    DIFFERING = "differing"


@dataclass(frozen=True)
class Nearby:
    claim: Claim
    # None where there are no vectors to compare.
    similarity: float | None


def is_tentative(text: str) -> bool:
    """It guesses, supposes or reports a question, and so states nothing."""
    return TENTATIVE.search(text) is not None


@lru_cache(6000)
def read(text: str) -> Claim:
    text = text[:OPENING]
    plain = words.UNSPACED.sub(lambda run: f" {' '.join(words.pairs(run[0]))} ", words.without_grammar(text))
    tokens: list[Token] = []
    opens = True
    for written in TOKEN.findall(re.sub(r"n['’]t\b", " not", re.sub(r"(?<=\d),(?=\d{3})", "", plain))):
        tokens += _tokens(written, opens=opens)
        opens = written in ".!?:\n"
    return Claim(text, tuple(_with_label(tokens)))


def same_topic(claim: Claim, nearby: Sequence[Nearby]) -> list[int]:
    """The indexes of the nearby notes that are on the claim's topic, the closest first."""
    holders = Counter(unit for other in nearby for unit in other.claim.units & claim.units)
    # Any two notes on a much-discussed service are near each other, so its name says nothing of their topic.
    topics = {name for name in claim.names if holders[name] > CROWD}
    found = []
    for place, other in enumerate(nearby):
        # They differ at most in a sign, a unit, a small word or their order, which is for a judge to read.
        if claim.units and claim.units == other.claim.units:
            found.append((math.inf, place))
            continue
        shared = _shared(claim, other.claim)
        telling = shared - topics
        shorter = min(len(each.units - topics - (each.values - shared)) for each in (claim, other.claim))
        overlap = len(telling) / max(1, shorter)
        if not _close(claim, other, telling, overlap):
            continue
        if shared & topics and (overlap < HALF or (overlap < MOST and len(telling) < 2)):
            continue
        crowded = sum(shared <= each.claim.units for each in nearby if each is not other) >= CROWD
        if _other_subject(claim, other.claim, topics, crowded=crowded) or (crowded and overlap < MOST):
            continue
        found.append((overlap + (other.similarity or 0), place))
    return [place for _, place in sorted(found, key=lambda pair: -pair[0])]


def sets_apart(older: Claim, later: Claim, asked: Claim) -> bool:
    """Whether a query asks for the very thing in which the older note differs, so that the later is no update of it."""
    marks = {*older.sequence[:1], *older.names, *_contrasts(older, later), *_places(older, later)}
    return not (marks - later.units - later.parts).isdisjoint(asked.units)


def _tokens(written: str, *, opens: bool) -> list[Token]:
    lower = written.lower()
    if figure := re.fullmatch(r"v?(\d[\d.:/-]*)([a-z]{0,3})", lower):
        return [Token(Sort.FIGURE, figure[1], written), *(_tokens(figure[2], opens=False) if figure[2] else ())]
    if lower in NUMBERS:
        return [Token(Sort.FIGURE, str(NUMBERS.index(lower)), written)]
    if lower in STOP or not re.search(r"\w", lower):
        return [Token(Sort.STOP, lower, written)]
    if "-" in lower and lower.replace("-", "").isalpha() and not STOP.isdisjoint(lower.split("-")):
        return [token for part in lower.split("-") for token in _tokens(part, opens=False)]
    if IDENTIFIER.search(written):
        return [Token(Sort.IDENTIFIER, lower, written)]
    return [Token(Sort.PROPER if written[0].isupper() and not opens else Sort.WORD, stem(lower), written)]


def _with_label(tokens: list[Token]) -> list[Token]:
    """A number within the opening words, as in "Pull request 812 was merged", says which thing is meant."""
    start = next((place for place, token in enumerate(tokens) if token.sort != Sort.STOP), 0)
    for place in range(start + 1, min(start + 3, len(tokens) - 2)):
        before, token, after = tokens[place - 1 : place + 2]
        is_noun = before.sort in (Sort.WORD, Sort.PROPER) and not before.written.endswith(("s", "ed"))
        if not is_noun or before.unit in MEASURES:
            break
        if token.sort == Sort.FIGURE and (after.sort == Sort.STOP or place == start + 1):
            return [*tokens[:place], Token(Sort.IDENTIFIER, token.unit, token.written), *tokens[place + 1 :]]
    return tokens


def _shared(one: Claim, other: Claim) -> frozenset[str]:
    """Two notes hold the same small number by chance."""
    shared = (one.units & other.units) | (one.parts & other.units) | (one.units & other.parts)
    return shared - {figure for figure in one.figures if len(figure) < 3}


def _close(claim: Claim, other: Nearby, shared: frozenset[str], overlap: float) -> bool:
    if not shared - claim.figures:
        return False
    # People who talk of themselves and each other come back to a topic without revising anything.
    if claim.chatty and other.claim.chatty and (overlap < NEARLY_ALL or len(shared) < 3):
        return False
    # Two facts about one person or one host are a chain, and no update.
    if shared <= claim.values | other.claim.values and not (claim.units <= shared or other.claim.units <= shared):
        return (other.similarity or 0) >= PARAPHRASE
    if other.similarity is None:
        return overlap >= HALF and (len(shared) > 1 or overlap == 1)
    if len(shared) == 1:
        return other.similarity >= VERY_NEAR and overlap >= SOME
    return overlap >= SOME and other.similarity >= (VERY_NEAR if overlap < HALF else NEAR)


def _other_subject(one: Claim, other: Claim, topics: Collection[str], *, crowded: bool) -> bool:
    """Two names in one place may be two values of one thing, or two things. A value mostly ends its sentence."""
    if _twin_sentences(one, other):
        return True
    if _rival(one.identifiers, other.identifiers, one, other):
        leading = all(each.identifiers[0] != each.sequence[-1] for each in (one, other))
        return crowded or leading or one.identifiers[0] in topics
    if set(one.identifiers) & set(other.identifiers):
        ours = [name for name in one.identifiers if name in topics and name not in other.units]
        return bool(ours) and ours[0] != one.sequence[-1] and not one.units.issuperset(other.identifiers)
    return crowded and _rival(one.sequence, other.sequence, one, other) and bool(_contrasts(one, other))


def _twin_sentences(one: Claim, other: Claim) -> bool:
    """One sentence twice, with another qualifier and then another figure, as for a read and a write timeout."""
    if not (one.figures and other.figures) or one.figures == other.figures:
        return False
    figures = one.figures | other.figures
    openings = [list(takewhile(lambda unit: unit not in figures, each.sequence)) for each in (one, other)]
    ours, theirs = _contrasts(one, other), _contrasts(other, one)
    frames = [[unit for unit in opening if unit not in ours | theirs] for opening in openings]
    return frames[0] == frames[1] and len(openings[0]) == len(openings[1]) > len(frames[0]) > 1


def _rival(ours: Sequence[str], theirs: Sequence[str], one: Claim, other: Claim) -> bool:
    return bool(ours and theirs) and ours[0] not in other.units and theirs[0] not in one.units


def _contrasts(one: Claim, other: Claim) -> set[str]:
    """The words of `one` for which `other` has its own before the same noun: "read timeout", "connect timeout"."""
    heads = {head for word, head in other.modifiers if word not in one.units}
    return {word for word, head in one.modifiers if head in heads and word not in other.units}


def _places(one: Claim, other: Claim) -> set[str]:
    """As `_contrasts`, for a word after a preposition: "in staging", "in production"."""

    def placed(claim: Claim) -> set[str]:
        steps = zip(claim.tokens, claim.tokens[1:], strict=False)
        return {word.unit for before, word in steps if before.unit in ("in", "on", "for", "under")} & claim.units

    return placed(one) - one.figures if placed(other) - other.figures - one.units else set()


def terms(text: str) -> list[str]:
    found = re.findall(r"\d+(?:\.\d+)+|[^\W_]+", words.for_query(text).lower())
    return [stem(word) for word in found if word not in STOP]
