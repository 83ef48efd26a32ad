"""Load the embedding model in the background. That takes longer than a prompt's hook waits."""

from concurrent.futures import Future, ThreadPoolExecutor, wait

from apps.llm import embeddings

_loader = ThreadPoolExecutor(1, "warming")
_loading: Future[list[float] | None] | None = None


def model_is_ready(seconds: float) -> bool:
    """Whether a search by meaning can start at once, after waiting so long for that."""
    global _loading
    if embeddings.model_name() is None:
        return True
    # No vector means that the model was not downloaded yet.
    if _loading is None or (_loading.done() and _loading.result() is None):
        _loading = _loader.submit(embeddings.embed_query, "A first query")
    return bool(wait([_loading], seconds).done)
