"""Made-up inputs."""

from datetime import UTC, datetime
from statistics import fmean

from apps.evals.schemas import Scores


def scores(topology, seed=1, minute=0, measure="evidence", **categories):
    categories = {"needle_in_haystack": 0.5, "meta_memory": 0.5, "temporal_trap": 0.5} | categories
    return Scores(
        scenario="long_horizon",
        topology=topology,
        num_agents=1 if topology == "single" else 5,
        num_groups=1,
        confirmations=0,
        turns=100,
        seed=seed,
        measure=measure,
        score=fmean(categories.values()),
        categories=categories,
        questions=3,
        embedding_model=None,
        finished_at=datetime(2025, 1, 1, 0, minute, tzinfo=UTC),
    )


def conversation():
    """In LoCoMo's format."""
    return {
        "conversation": {
            "speaker_a": "Mary Ann",
            "speaker_b": "Bo",
            "session_2_date_time": "9:05 am on 1 June, 2023",
            "session_2": [{"speaker": "BO", "dia_id": "D2:1", "text": "I sold the kayak."}],
            "session_1_date_time": "1:56 pm on 8 May, 2023",
            "session_1": [
                {"speaker": "Mary Ann", "dia_id": "D1:1", "text": "Look!", "blip_caption": "a photo of a parrot"},
                {"speaker": "Bo", "dia_id": "D1:2", "text": "I bought a kayak."},
            ],
        },
        "qa": [
            {"question": "Who has a parrot?", "answer": "Mary Ann", "evidence": ["D1:1"], "category": 4},
            {"question": "What became of the kayak?", "answer": "Sold", "evidence": ["D1:2; D2:1"], "category": 1},
            {"question": "Which year?", "answer": 2023, "evidence": ["D2:1"], "category": 4},
            {"question": "Who sold a parrot?", "adversarial_answer": "Bo", "evidence": ["D2:1"], "category": 5},
            {"question": "Is Bo tall?", "answer": "Likely", "evidence": [], "category": 3},
        ],
    }
