"""Recall@10 on LoCoMo (Maharana et al., arXiv 2402.17753), from a file that you supply."""

import json
import re
import statistics
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.harness import Result
from tests.support.server import Server, eventually


def recall_at_ten(file: Path) -> Result:
    shares = []
    with Server() as server:
        del server.variables["HIVECENTER_EMBEDDING_MODEL"]
        server.start()
        for sample in json.loads(file.read_bytes()):
            hive, talk, turn_of = server.owner.new_hive(), sample["conversation"], {}
            speakers = {talk[key]: hive.agent(talk[key], quota=10**6) for key in ("speaker_a", "speaker_b")}
            for sitting in (key for key in talk if re.fullmatch(r"session_\d+", key)):
                day = datetime.strptime(talk[f"{sitting}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
                for turn in talk[sitting]:
                    content = f"{turn['text']} {turn.get('blip_caption', '')}"
                    entry = speakers[turn["speaker"]].write(content, thread=sitting, observed_at=day.isoformat())
                    turn_of[entry["id"]] = turn["dia_id"]
            eventually(lambda hive=hive: not hive.get()["memory"]["unembedded"], 600)
            for question in sample["qa"]:
                if question["category"] <= 4 and (
                    evidence := set(re.findall(r"D\d+:\d+", " ".join(question["evidence"])))
                ):
                    found = {turn_of[hit["id"]] for hit in hive.get("/recall", q=question["question"])["items"]}
                    shares.append(len(evidence & found) / len(evidence))
    return Result("Recall@10 on LoCoMo, in percent", 100 * statistics.mean(shares), f"{len(shares)} questions")
