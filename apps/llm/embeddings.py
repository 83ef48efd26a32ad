"""Text as vectors, from a small model that runs inside the process."""

import logging
import threading
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils import timezone

from apps.llm.models import EmbedderFault

if TYPE_CHECKING:
    from fastembed import TextEmbedding

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)
CUSTOM_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_CHARS = 2000

_loaded: dict[str, "TextEmbedding"] = {}
_loading = threading.Lock()


def model_name() -> str | None:
    return None if settings.EMBEDDING_MODEL.lower() in ("", "none", "off") else settings.EMBEDDING_MODEL


def embed_documents(texts: Sequence[str]) -> list[list[float]] | None:
    """For background work: downloads the model if it must. None means that there is no model to use now."""
    name = model_name()
    if name is None or EmbedderFault.objects.filter(model=name, at__gt=timezone.now() - RETRY_AFTER).exists():
        return None
    try:
        model = _load(name, download=True)
        vectors = [
            vector.tolist() for vector in model.passage_embed([text[:MAX_CHARS] for text in texts], batch_size=8)
        ]
    except Exception as error:
        logger.warning("The embedding model %s failed: %s", name, error)
        EmbedderFault.objects.update_or_create(model=name, defaults={"cause": str(error)[:300], "at": timezone.now()})
        return None
    EmbedderFault.objects.filter(model=name).delete()
    return vectors


def embed_query(text: str) -> list[float] | None:
    """For requests: never waits for a download."""
    if (name := model_name()) is None:
        return None
    try:
        return next(iter(_load(name, download=False).query_embed(text[:MAX_CHARS]))).tolist()
    except Exception as error:
        logger.warning("The embedding model %s is not available for queries: %s", name, error)
        return None


def trouble() -> str | None:
    """Why there will be no new embeddings, if there is a reason."""
    if (name := model_name()) is None:
        return "Embeddings are turned off."
    fault = EmbedderFault.objects.filter(model=name).first()
    return f"The embedding model {name} could not be loaded: {fault.cause}" if fault else None


def _load(name: str, *, download: bool) -> "TextEmbedding":
    with _loading:
        if name not in _loaded:
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType

            if name == CUSTOM_MODEL and all(known["model"] != name for known in TextEmbedding.list_supported_models()):
                TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
            _loaded[name] = TextEmbedding(
                name, cache_dir=str(settings.EMBEDDING_CACHE), threads=1, local_files_only=not download
            )
        return _loaded[name]
