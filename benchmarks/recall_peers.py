"""The same notes and queries, over HTTP, to Hivecenter, mem0 and Hindsight.

Each peer is installed into a scratch environment, and runs with a scratch home, no telemetry and no language model. All
three use the same embedding model and the same PostgreSQL server. Hindsight runs without its reranker and its graph,
which only makes it faster. `PEERS_FOLDER` names a folder that keeps the environments from one run to the next.
"""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import psycopg
from huggingface_hub import snapshot_download
from more_itertools import chunked, unique_everseen

from apps.evals import long_horizon
from benchmarks.harness import Result, fill, medians, milliseconds
from tests.support.server import Server, eventually, free_port

MODEL = "Xenova/all-MiniLM-L6-v2"
SIZE, WARM_UP, ROUNDS = int(os.environ.get("PEER_NOTES", 10_000)), 30, 200
# No other benchmark and no fitting uses the seeds from here on.
FIRST_SEED = 7000
PACKAGES = {
    "mem0": ["mem0ai==2.2.1", "fastembed", "psycopg[binary,pool]", "uvicorn"],
    "hindsight": ["hindsight-api-slim[local-onnx]==1.2.0"],
}
BANK = "/v1/default/banks/reader/memories"
Answer = tuple[float, Any]


def scenarios() -> Iterator[Any]:
    return (long_horizon.generate(1000, seed) for seed in count(FIRST_SEED))


@dataclass
class Endpoint:
    port: int
    token: str = ""

    def connect(self) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)

    def call(self, path: str, body: object = None) -> Answer:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        started = time.perf_counter()
        self.connection.request("POST" if body else "GET", path, json.dumps(body).encode() if body else None, headers)
        reply = self.connection.getresponse()
        text = reply.read()
        elapsed = time.perf_counter() - started
        if reply.status >= 300:
            raise RuntimeError(f"{path}: {text[:500]!r}")
        return elapsed, json.loads(text)


def kept(server: Server, name: str) -> Path:
    return Path(os.environ.get("PEERS_FOLDER") or server.folder) / name


def full_weights(server: Server) -> Path:
    """The peers read these. Our server downloads only the 8-bit ones."""
    return Path(
        snapshot_download(MODEL, cache_dir=kept(server, "models"), allow_patterns=["*.json", "onnx/model.onnx"])
    )


def installed(server: Server, name: str) -> Path:
    folder, uv = kept(server, name), Path(sys.executable).with_name("uv")
    if not folder.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", folder / "bin/python", *PACKAGES[name]], check=True)
    return folder / "bin"


def new_database(server: Server, name: str) -> str:
    with psycopg.connect(server.home.database_url, autocommit=True) as database:
        database.execute(f"CREATE DATABASE {name}")
    return f"postgresql://hivecenter@/{name}?host={server.home.sockets}"


@contextmanager
def running(server: Server, port: int, command: Sequence[object], **variables: str) -> Iterator[Endpoint]:
    home = server.folder / f"peer-{port}"
    home.mkdir()
    env = {"HOME": str(home), "PATH": os.defpath, "HF_HUB_OFFLINE": "1", **variables}

    def listens() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} has ended:\n{(home / 'log').read_text()[-3000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        (home / "log").open("w") as log,
        subprocess.Popen(list(map(str, command)), env=env, cwd=home, stdout=log, stderr=log) as process,
    ):
        try:
            eventually(listens, 300)
            yield Endpoint(port)
        finally:
            process.kill()


@contextmanager
def mem0(server: Server) -> Iterator[Endpoint]:
    port, script = free_port(), Path(__file__).with_name("mem0_server.py")
    full_weights(server)
    arguments = [port, new_database(server, "mem0"), MODEL, kept(server, "models")]
    command = [installed(server, "mem0") / "python", "-P", script, *arguments]
    with running(server, port, command, MEM0_TELEMETRY="False") as endpoint:
        yield endpoint


@contextmanager
def hindsight(server: Server) -> Iterator[Endpoint]:
    port, model = free_port(), full_weights(server)
    settings = {
        "HOST": "127.0.0.1",
        "PORT": port,
        "DATABASE_URL": new_database(server, "hindsight"),
        "LLM_PROVIDER": "none",
        "RERANKER_PROVIDER": "rrf",
        "ENABLE_GRAPH_RETRIEVAL": "false",
        "EMBEDDINGS_PROVIDER": "onnx",
        "EMBEDDINGS_ONNX_MODEL_ID": MODEL,
        "EMBEDDINGS_ONNX_MODEL_PATH": model / "onnx/model.onnx",
        "EMBEDDINGS_ONNX_TOKENIZER_NAME_OR_PATH": model,
        "EMBEDDINGS_ONNX_QUERY_PREFIX": " ",
        "EMBEDDINGS_ONNX_PASSAGE_PREFIX": " ",
        "LOG_LEVEL": "warning",
    }
    variables = {f"HINDSIGHT_API_{name}": str(value) for name, value in settings.items()}
    command = [installed(server, "hindsight") / "hindsight-api"]
    with running(server, port, command, LITELLM_LOCAL_MODEL_COST_MAP="True", **variables) as endpoint:
        yield endpoint


def recall_peers(server: Server) -> Iterator[Result]:
    texts = list(islice(unique_everseen(turn.content for each in scenarios() for turn in each.turns), SIZE))
    asked = unique_everseen(question.text for each in scenarios() for question in each.questions)
    queries = list(islice(asked, WARM_UP + ROUNDS))
    server.stop()
    server.variables["HIVECENTER_EMBEDDING_MODEL"] = MODEL
    hive = server.start().owner.new_hive()
    reader = hive.agent("reader", quota=10**9)
    fill(hive.agent("writer", quota=10**9), ({"kind": "fact", "content": text} for text in texts))
    eventually(lambda: hive.get()["memory"]["unembedded"] == 0, 1800)
    with mem0(server) as first, hindsight(server) as second:
        ours = Endpoint(server.port, reader.token)
        for batch in chunked(texts, 100):
            first.connect()
            first.call("/", {"texts": batch})
            second.connect()
            second.call(BANK, {"items": [{"content": text} for text in batch]})
        for name in ("hivecenter", *PACKAGES):
            with psycopg.connect(server.home.database_url, dbname=name, autocommit=True) as database:
                database.execute("VACUUM ANALYZE")

        def timer(endpoint: Endpoint, request: Any, results: str) -> Any:
            """Each side gets each query once, so that no cache answers it."""
            remaining = iter(queries)
            endpoint.connect()

            def timed() -> float:
                seconds, reply = endpoint.call(*request(next(remaining)))
                if not reply[results] or reply.get("method", "words+meaning") != "words+meaning":
                    raise RuntimeError(f"A search did not do its whole work: {reply}")
                time.sleep(0.05)  # Whatever a side does after its reply must not slow the next one.
                return seconds

            return timed

        timers = (
            timer(ours, lambda query: (f"{reader.prefix}/recall?{urlencode({'q': query})}",), "items"),
            timer(first, lambda query: ("/", {"query": query}), "results"),
            # That many tokens are about ten notes.
            timer(second, lambda query: (f"{BANK}/recall", {"query": query, "max_tokens": 250}), "results"),
        )
        medians(WARM_UP, *timers)
        fast, *others = medians(ROUNDS, *timers)
    for name, slow, target in zip(("mem0", "Hindsight"), others, (2, 4), strict=True):
        yield Result(f"A recall among {SIZE:,}: {name} / ours", slow / fast, milliseconds(slow, fast), at_least=target)
