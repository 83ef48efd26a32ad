"""mem0 behind the thinnest HTTP server, for `recall_peers`. It runs in an environment of its own."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any

USER = {"user_id": "reader"}


def main(port: str, database_url: str, model: str, model_folder: str) -> None:
    import uvicorn
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from mem0 import Memory

    TextEmbedding.add_custom_model(model, PoolingType.MEAN, True, ModelSource(hf=model), dim=384)
    # mem0 has no setting for a model's folder, and would download the model again.
    TextEmbedding.__init__.__defaults__ = (model, model_folder, *TextEmbedding.__init__.__defaults__[2:])
    store = {"connection_string": database_url, "embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": model}},
            "vector_store": {"provider": "pgvector", "config": store},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
        }
    )

    def answer(given: dict[str, Any]) -> object:
        if "query" in given:
            return memory.search(given["query"], top_k=10, filters=USER)
        return memory.add([{"role": "user", "content": text} for text in given["texts"]], infer=False, **USER)

    async def application(scope: object, receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Any]) -> None:
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        given = json.loads(b"".join(part["body"] for part in parts))
        body = json.dumps(await asyncio.to_thread(answer, given)).encode()
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
        await send({"type": "http.response.body", "body": body})

    uvicorn.run(
        application, port=int(port), interface="asgi3", lifespan="off", access_log=False, timeout_keep_alive=3600
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
