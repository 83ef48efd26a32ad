"""Text as the search index needs it: terms for searching by words, and passages for searching by meaning."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from more_itertools import constrained_batches, sliced
from py_rust_stemmers import SnowballStemmer

from hivecenter.text import composed

STOP = frozenset(
    """a about above after again against all also am an and any are as at be because been before being below between
    both but by can could d did do does doing down during each few for from further had has have having he her here hers
    herself him himself his how i if in into is it its itself just ll m me more most my myself no nor not now of off on
    once only or other our ours ourselves out over own re s same she should so some such t than that the their theirs
    them themselves then there these they this those through to too under until up ve very was we were what when where
    which while who whom whose why will with would you your yours yourself""".split()  # noqa: SIM905
)
# These stems count as words of a query, but an entry is no more relevant for holding them.
LIGHT = frozenset(("use", "add", "need", "make", "get", "take", "know", "tell", "say", "happen", "thing", "current"))
# Python does not count accents and vowel signs as letters.
SIGNS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0df3"
# A dotted number is one word, with or without the "v" of a version.
WORD = re.compile(rf"[vV]?(\d++(?:\.\d++)++)|((?:[^\W_]|[{SIGNS}])++)")
HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][A-Za-z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
LONGEST_WORD = 100

HAN, HIRAGANA, KATAKANA, HANGUL = "\u3005\u3400-\u9fff", "\u3041-\u309f", "\u30a1-\u30fa\u30fc", "\uac00-\ud7a3"
# The letters of Thai, Lao, Burmese and Khmer, without their digits and punctuation.
SOUTHEAST_ASIAN = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u0edc-\u0edf\u1000-\u103f\u1050-\u108f\u1780-\u17d3"
UNSPACED = re.compile(f"([{HAN}]+|[{HIRAGANA}]+|[{KATAKANA}]+|[{HANGUL}]+|[{SOUTHEAST_ASIAN}]+)")
# A letter with the signs that are written around it.
LETTER = re.compile(r".\W*+")
MAY_BE_A_WORD, GRAMMAR = re.compile(f"[{HAN}{SOUTHEAST_ASIAN}]"), re.compile(f"[{HIRAGANA}]+")
# The stop words of a Chinese or Japanese question.
ASKING = re.compile(
    "请问|什么时候|为什么|什么|什麼|怎么样|怎么|如何|哪[个個里裡些儿]?|多少|是否|我们|[是的了吗嗎呢谁誰何]"
)

LONG = 500
SHORTEST, LONGEST, MOST = 80, 600, 64
BREAK = re.compile(r"(?<=[.!?])\s+|\n+|(?<=[。！？])")

_stem = SnowballStemmer("english").stem_word


def terms(text: str) -> list[str]:
    """The stems of a query or a claim, in order and without stop words. Text without spaces gives pairs of letters."""
    return _terms(without_grammar(text), single_letters=False)


def indexed(text: str) -> list[str]:
    """All the terms by which an entry with this text is found."""
    return _terms(text if text.isascii() else composed(text, "NFKC"), single_letters=True)


def without_grammar(text: str) -> str:
    """Chinese and Japanese, less the characters that only hold a sentence together, unless there is nothing else."""
    if text.isascii():
        return text
    text = composed(text, "NFKC")
    rest = GRAMMAR.sub(" ", ASKING.sub(" ", text))
    return rest if re.search(r"\w", rest) and not (len(text) <= 3 and MAY_BE_A_WORD.match(text)) else text


def without_bridges(sought: Sequence[str], known: Collection[str]) -> list[str]:
    """Leave out a pair of letters that no entry holds, and that only spans the gap between two that some do."""
    pairs = [LETTER.findall(term) for term in known if UNSPACED.fullmatch(term)]
    starts, ends = tuple(pair[0] for pair in pairs), tuple(pair[-1] for pair in pairs)
    return [term for term in sought if term in known or not (term.startswith(ends) and term.endswith(starts))]


def to_embed(key: str | None, content: str) -> list[str]:
    """The texts that give an entry its vectors: the whole of it, and then its passages."""
    return [f"{key}: {content}" if key else content, *passages(content)]


def passages(text: str) -> list[str]:
    """Cut a long text into passages of one sentence, or of more if there would be too many. A short text has none."""
    if len(text) <= LONG:
        return []
    sentences = [piece for part in BREAK.split(text) for piece in sliced(part.strip(), LONGEST)]
    size = SHORTEST
    while len(found := list(constrained_batches(sentences, size, strict=False))) > MOST:
        size *= 2
    return list(dict.fromkeys(" ".join(passage) for passage in found))


def _terms(text: str, *, single_letters: bool) -> list[str]:
    found: list[str] = []
    for place, run in enumerate([text] if text.isascii() else UNSPACED.split(text)):
        if place % 2:
            letters = LETTER.findall(run)
            found += ["".join(letters[start : start + 2]) for start in range(max(1, len(letters) - 1))]
            found += letters if single_letters and len(letters) > 1 and MAY_BE_A_WORD.match(run) else ()
        else:
            for number, word in WORD.findall(run):
                found += _stems(word[:LONGEST_WORD]) if word else (number,)
    return found


@lru_cache(20_000)
def _stems(word: str) -> tuple[str, ...]:
    """An identifier in camel case also stands as its parts."""
    spellings = dict.fromkeys(each.casefold() for each in (word, *HUMP.split(word)))
    return tuple(_stem(each) for each in spellings if each not in STOP)
