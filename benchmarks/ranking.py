"""Fit the weights of recall's ranking, cross-validate them, and show what each feature is worth.

It runs the product's own index and features, without a server, and so without the ordering by links. A fold holds out
one LoCoMo conversation, the questions about a fifth of DevMemBench's conversations, and one seed of `long_horizon`.
"""

import argparse
import shelve
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

import numpy as np
from more_itertools import map_reduce

from apps.evals import evaluation, locomo, long_horizon
from apps.evals.schemas import Question, Scenario
from apps.llm import embeddings
from apps.memory.search import clues, ranking, words
from apps.memory.search.index import Document, Floats, Index, Reader
from benchmarks import devmembench

FOLDS = 5
# How much each set counts in the fit. Our own scenario counts least, since its wording is ours.
SHARES = {"locomo": 1, "messages": 0.25, "threads": 0.25, "conversations": 0.25, "long_horizon": 0.25}
RIDGE = 0.002

Embed = Callable[[str], Floats]


@dataclass(frozen=True)
class Case:
    """One question, with the features of the entries in its pool. Turns are known by their places."""

    set: str
    fold: int
    question: Question
    pool: np.ndarray
    threads: np.ndarray
    features: Mapping[str, Floats]
    # The turns as plain BM25, plain cosine and their fusion order them.
    baselines: Mapping[str, Sequence[int]]
    relevance: float

    def results(self, weights: Mapping[str, float]) -> list[int]:
        total = sum(weight * self.features[name] for name, weight in {**weights, **ranking.FIXED}.items())
        scores, order = np.exp((total - total.max()) / ranking.SPREAD), np.lexsort((-self.pool, -total))
        return self.pool[ranking.varied(order.tolist(), scores, self.threads)[:10]].tolist()

    def measures(self, results: Sequence[int]) -> dict[str, float]:
        evidence = self.question.evidence
        if self.set in devmembench.WAYS:
            return {f"{self.set}@{k}": float(any(turn in evidence for turn in results[:k])) for k in (1, 3)}
        penalty = evaluation.penalty_for(results, evidence, self.question.misleading)
        return {self.set: max(0, evaluation.evidence_recall(results, evidence) - penalty)}


def cases_of(name: str, scenario: Scenario, fold: int | None, embed: Embed, features: Sequence[str]) -> Iterator[Case]:
    index, wholes = Index(), []
    holders = {turn.key: turn for turn in sorted(scenario.turns, key=lambda turn: turn.observed_at)}
    for number, turn in enumerate(scenario.turns, 1):
        live, observed = not turn.key or holders[turn.key] is turn, turn.observed_at.timestamp()
        index.put(
            [Document(number, turn.content, observed, turn.speaker or "", turn.thread, turn.key or "", live=live)]
        )
        vectors = np.array([embed(text) for text in words.to_embed(turn.key, turn.content)])
        index.set_vectors([number] * len(vectors), vectors)
        wholes.append(vectors[0])
    now, matrix = datetime.now(UTC), np.array(wholes)
    mask = index.live(Reader(), now.timestamp())
    for question in scenario.questions:
        query = clues.Query(question.text, now, index.authors_named(question.text, mask))
        ranked = ranking.Ranking(index, mask, query, embed(ranking.to_embed(index, mask, query)))
        by_words, by_meaning = np.argsort(-ranked.bm25[1:]), np.argsort(-matrix @ embed(question.text))
        fused = np.argsort(-1 / (61 + np.argsort(by_words)) - 1 / (61 + np.argsort(by_meaning)))
        yield Case(
            name,
            (int(question.category) if fold is None else fold) % FOLDS,
            question,
            index.entries["number"][ranked.pool] - 1,
            index.entries["thread"][ranked.pool],
            {feature: np.asarray(getattr(ranked, feature), float) for feature in [*features, *ranking.FIXED]},
            {"BM25": by_words[:10].tolist(), "cosine": by_meaning[:10].tolist(), "fusion": fused[:10].tolist()},
            max((hit.relevance for hit in ranked.best(3)), default=0),
        )


def gather(locomo_file: Path, devmembench_folder: Path, cache: Path, features: Sequence[str]) -> list[Case]:
    model = embeddings.load(embeddings.CUSTOM_MODEL, download=True)
    cache.mkdir(parents=True, exist_ok=True)
    with shelve.open(str(cache / "vectors")) as known:

        def embed(text: str) -> Floats:
            if text not in known:
                known[text] = embeddings.documents(model, embeddings.CUSTOM_MODEL, [text])[0]
            return known[text]

        scenarios = [
            *(("locomo", each, fold) for fold, each in enumerate(locomo.read(locomo_file.read_bytes()))),
            *((way, devmembench.read(devmembench_folder, way), None) for way in devmembench.WAYS),
            *(("long_horizon", long_horizon.generate(1000, 100 + fold), fold) for fold in range(FOLDS)),
        ]
        return [case for each in scenarios for case in cases_of(*each, embed, features)]


class Fit:
    """Each piece of evidence should win a softmax against the entries that are none. Newton's method finds the weights.

    In DevMemBench any turn of the right conversation will do, so there the evidence wins together.
    """

    def __init__(self, cases: Sequence[Case], features: Sequence[str]) -> None:
        self.features = list(features)
        sizes = map_reduce(cases, lambda case: case.set, reducefunc=len)
        contests = []
        for case in cases:
            table = np.column_stack([case.features[name] for name in features])
            right = np.isin(case.pool, case.question.evidence)
            winners = [table[right]] if case.set in devmembench.WAYS else [row[None] for row in table[right]]
            share = SHARES[case.set] / sizes[case.set] / max(1, len(winners))
            contests += [(case.fold, share, each, table[~right]) for each in winners if len(each)]
        self.folds, self.shares = (np.array([contest[place] for contest in contests]) for place in (0, 1))
        self.winners = _stacked([winners for _, _, winners, _ in contests])
        self.everyone = _stacked([np.vstack(contest[2:]) for contest in contests])

    def weights(self, start: Mapping[str, float], without_fold: int | None = None) -> dict[str, float]:
        """Only the features that `start` names are used."""
        used = [self.features.index(name) for name in start]
        weights = np.array([start.get(name, 0) for name in self.features], np.float32)
        shares = self.shares * (self.folds != without_fold)
        for _ in range(30):
            mean, chances = _expected(*self.everyone, weights)
            rows, _, owners = self.everyone
            likely = chances > 1e-3
            spread = (rows[likely] - mean[owners[likely]]) * np.sqrt(chances[likely] * shares[owners[likely]])[:, None]
            slope = shares @ (mean - _expected(*self.winners, weights)[0]) + RIDGE * weights
            curve = (spread.T @ spread)[np.ix_(used, used)] + RIDGE * np.eye(len(used))
            step = np.linalg.solve(curve, slope[used])
            weights[used] -= step / max(1, np.abs(step).max())
            if np.abs(step).max() < 0.02:
                break
        return dict(zip(start, weights[used].tolist(), strict=True))


def _stacked(tables: Sequence[Floats]) -> tuple[Floats, np.ndarray, np.ndarray]:
    """All rows, where each table starts, and the table of each row."""
    sizes = [len(table) for table in tables]
    return np.vstack(tables, dtype=np.float32), np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(sizes)), sizes)


def _expected(rows: Floats, starts: np.ndarray, owners: np.ndarray, weights: Floats) -> tuple[Floats, Floats]:
    """The mean of each table's rows under the softmax, and the chance of each row."""
    totals = rows @ weights
    chances = np.exp(totals - np.maximum.reduceat(totals, starts)[owners])
    chances /= np.add.reduceat(chances, starts)[owners]
    return np.add.reduceat(rows * chances[:, None], starts), chances


def scores(cases: Sequence[Case], results: Callable[[Case], Sequence[int]]) -> dict[str, float]:
    measured = (pair for case in cases for pair in case.measures(results(case)).items())
    return map_reduce(measured, lambda pair: pair[0], lambda pair: 100 * pair[1], fmean)


def cross_validated(cases: Sequence[Case], fit: Fit, start: Mapping[str, float]) -> dict[str, float]:
    weights = [fit.weights(start, without_fold=fold) for fold in range(FOLDS)]
    return scores(cases, lambda case: case.results(weights[case.fold]))


def show(name: str, values: Mapping[str, float], form: str = ".1f") -> None:
    print(f"{name:<22}", *(f"{value:>{len(set)}{form}}" for set, value in values.items()), sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ranking", description=__doc__)
    parser.add_argument("locomo", type=Path, help="a LoCoMo file")
    parser.add_argument("devmembench", type=Path, help="a folder with sessions.json and questions.json")
    parser.add_argument("--cache", type=Path, required=True, help="a scratch folder for the embeddings")
    parser.add_argument("--ablate", action="store_true", help="also fit without each feature in turn")
    options = parser.parse_args()
    everything = gather(options.locomo, options.devmembench, options.cache, list(ranking.WEIGHTS))
    cases = [case for case in everything if case.question.evidence]
    fit = Fit(cases, list(ranking.WEIGHTS))
    weights = fit.weights(ranking.WEIGHTS)
    print("WEIGHTS =", {name: round(weight, 2) for name, weight in weights.items()})
    whole = cross_validated(cases, fit, weights)
    print(" " * 22, *whole, sep="  ")
    show("cross-validated", whole)
    show("the product's weights", scores(cases, lambda case: case.results(ranking.WEIGHTS)))
    for baseline in cases[0].baselines:
        show(baseline, scores(cases, lambda case, baseline=baseline: case.baselines[baseline]))
    for feature in weights if options.ablate else ():
        without = cross_validated(cases, fit, {name: weights[name] for name in weights if name != feature})
        show(f"without {feature}", {name: without[name] - whole[name] for name in whole}, ".1f")
    for answerable, group in map_reduce(everything, lambda case: bool(case.question.evidence)).items():
        deciles = np.quantile([case.relevance for case in group if case.set == "messages"], [0.1, 0.5, 0.9, 1])
        print(f"Best relevance {'with' if answerable else 'without'} an answer, at 10, 50, 90, 100%:", deciles.round(2))


if __name__ == "__main__":
    main()
