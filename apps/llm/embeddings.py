"""Text as vectors, from a small model that runs inside the process."""

import ctypes
import logging
import re
import threading
import time
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from django.conf import settings
from django.utils import timezone
from numpy.typing import NDArray

from apps.core import transactions
from apps.llm.models import EmbedderFault

if TYPE_CHECKING:
    from fastembed import TextEmbedding

logger = logging.getLogger(__name__)

# Each has the length 1.
Vectors = NDArray[np.float32]

RETRY_AFTER = timedelta(minutes=1)
CUSTOM_MODEL = "Xenova/all-MiniLM-L6-v2"
# Its weights in 8 bits are three times as fast and a quarter of the size, and give nearly the same vectors.
CUSTOM_FILE = "onnx/model_quantized.onnx"
# Release 0.2.0 downloaded these instead.
_FULL_FILE = "onnx/model.onnx"
MAX_CHARS = 2000
IDLE_SECONDS = 30

_SEARCHING = "Represent this sentence for searching relevant passages: "
# What a family of models was trained to find before a query and before a document. fastembed adds neither.
PREFIXES = {
    r"\be5-": ("query: ", "passage: "),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
    r"bge-\w+-en|arctic-embed|mxbai-embed": (_SEARCHING, ""),
    r"bge-\w+-zh": ("为这个句子生成表示以用于检索相关文章：", ""),
    r"embeddinggemma": ("task: search result | query: ", "title: none | text: "),
    r"qwen3-embedding": ("Instruct: Given a question, retrieve notes that answer it\nQuery:", ""),
}
ENGLISH_ONLY = re.compile(r"all-minilm|-en\b|english|arctic-embed|mxbai-embed|nomic-embed-text|gte-", re.IGNORECASE)
LATIN, OTHER_SCRIPTS = (
    re.compile(r"[A-Za-z]+"),
    re.compile(r"[\u0900-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7a3]"),
)
# Recall's thresholds assume a cosine of about 0 between these sentences. Many models give them 0.7.
UNRELATED = ("The invoice is due on Friday.", "Otters sleep in kelp.", "Rebuild the index.", "She plays the cello.")

_loaded: dict[str, "TextEmbedding"] = {}
_loading = threading.Lock()
_floors: dict[str, float] = {}
_last_used = 0.0


def model_name() -> str | None:
    return None if settings.EMBEDDING_MODEL.lower() in ("", "none", "off") else settings.EMBEDDING_MODEL


def embed_documents(texts: Sequence[str]) -> Vectors | None:
    """For background work: downloads the model if it must. None means that there is no model to use now."""
    transactions.before_slow_work("An embedding")
    name = model_name()
    if name is None or EmbedderFault.objects.filter(model=name, at__gt=timezone.now() - RETRY_AFTER).exists():
        return None
    try:
        vectors = documents(load(name, download=True), name, texts)
    except Exception as error:
        logger.warning("The embedding model %s failed: %s", name, error)
        EmbedderFault.objects.update_or_create(model=name, defaults={"cause": str(error)[:300], "at": timezone.now()})
        return None
    EmbedderFault.objects.filter(model=name).delete()
    return vectors


def embed_query(text: str) -> Vectors | None:
    """For requests: never waits for a download."""
    transactions.before_slow_work("An embedding")
    if (name := model_name()) is None or (model := _at_hand(name)) is None:
        return None
    return _unit(model.query_embed(prefixes(name)[0] + text[:MAX_CHARS]))[0]


def embed_fresh(texts: Sequence[str]) -> Vectors | None:
    """For requests: the vectors of an entry that the background has not come to yet."""
    transactions.before_slow_work("An embedding")
    if (name := model_name()) is None or (model := _at_hand(name)) is None:
        return None
    return documents(model, name, texts)


def ensure_downloaded() -> None:
    """Requests never download the model, so the background does, even if it has nothing to embed."""
    if (name := model_name()) and name not in _floors:
        embed_documents(UNRELATED[:1])


def floor() -> float:
    """The cosine that the model gives unrelated texts. It is known once the model has been loaded."""
    return _floors.get(model_name() or "", 0)


def understands(text: str) -> bool:
    """To an English model, all Chinese texts mean much the same."""
    if text.isascii() or not ENGLISH_ONLY.search(model_name() or ""):
        return True
    return len(OTHER_SCRIPTS.findall(text)) <= 2 * len(LATIN.findall(text))


def prefixes(name: str) -> tuple[str, str]:
    return next((pair for family, pair in PREFIXES.items() if re.search(family, name, re.IGNORECASE)), ("", ""))


def trouble() -> str | None:
    """Why there will be no new embeddings, if there is a reason."""
    if (name := model_name()) is None:
        return "Embeddings are turned off."
    fault = EmbedderFault.objects.filter(model=name).first()
    return f"The embedding model {name} could not be loaded. The server's log says why." if fault else None


def unload_if_idle() -> None:
    """A background worker can wait half a second to load the model again."""
    if _loaded and time.monotonic() - _last_used > IDLE_SECONDS:
        with _loading:
            _loaded.clear()
        # Without this, glibc would keep the memory for the process. Other C libraries have no such call.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def load(name: str, *, download: bool) -> "TextEmbedding":
    global _last_used
    with _loading:
        _last_used = time.monotonic()
        if name not in _loaded:
            model = _open_default(download=download) if name == CUSTOM_MODEL else _open(name, download=download)
            pairs = () if name == CUSTOM_MODEL else combinations(documents(model, name, UNRELATED), 2)
            _floors[name] = max(0, min((float(one @ other) for one, other in pairs), default=0))
            _loaded[name] = model
        return _loaded[name]


def documents(model: "TextEmbedding", name: str, texts: Sequence[str]) -> Vectors:
    """They go one at a time, since a quantised model gives a text another vector in other company."""
    return _unit(model.passage_embed([prefixes(name)[1] + text[:MAX_CHARS] for text in texts], batch_size=1))


def _open(name: str, *, download: bool) -> "TextEmbedding":
    from fastembed import TextEmbedding

    return TextEmbedding(name, cache_dir=str(settings.EMBEDDING_CACHE), threads=1, local_files_only=not download)


def _open_default(*, download: bool) -> "TextEmbedding":
    """The full weights serve if the cache has them, and the 8-bit ones cannot be had."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    full, known = f"{CUSTOM_MODEL}-full", {each["model"] for each in TextEmbedding.list_supported_models()}
    for name, file in {CUSTOM_MODEL: CUSTOM_FILE, full: _FULL_FILE}.items():
        if name not in known:
            source = ModelSource(hf=CUSTOM_MODEL)
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, source, dim=384, model_file=file)
    has_full = any(settings.EMBEDDING_CACHE.glob(f"models--{CUSTOM_MODEL.replace('/', '--')}/snapshots/*/{_FULL_FILE}"))
    try:
        # A download that fails takes many seconds, so a process that can do without it tries only once.
        return _open(CUSTOM_MODEL, download=download and not (has_full and CUSTOM_MODEL in _floors))
    except Exception:
        if not has_full:
            raise
        return _open(full, download=False)


def _at_hand(name: str) -> "TextEmbedding | None":
    try:
        return load(name, download=False)
    except Exception as error:
        logger.warning("The embedding model %s is not available for queries: %s", name, error)
        return None


def _unit(vectors: Iterable[Any]) -> Vectors:
    stacked = np.array(list(vectors), np.float32)
    return stacked / np.linalg.norm(stacked, axis=1, keepdims=True).clip(min=1e-9)
