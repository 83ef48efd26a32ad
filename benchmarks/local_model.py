"""`make local-model`: a whole flow against a real model on this machine. It proves the plumbing, not judgement."""

import argparse
import asyncio
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf
import httpx2
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from benchmarks import model_jobs
from hivecenter.home import cache_folder
from hivecenter.local import packages
from tests.support.server import Server, eventually, free_port

MODELS = {"135m": "HuggingFaceTB/SmolLM2-135M-Instruct", "1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct"}
CONTEXT, LONGEST_REPLY = 4096, 500


def ollama_program(cache: Path) -> Path:
    """Ollama's build uses the CPU's vector instructions, which conda-forge's llama.cpp does not."""
    program = cache / "ollama/bin/ollama"
    if not program.exists():
        asyncio.run(packages.install(["ollama * cpu*"], cache / "ollama", cache / "packages"))
    return program


def fetch(cache: Path, size: str) -> Path:
    target = cache / f"smollm2-{size}.gguf"
    if not target.exists():
        patterns = ["*.json", "merges.txt", "model.safetensors"]
        source = snapshot_download(MODELS[size], allow_patterns=patterns, ignore_patterns=["*/*"])
        convert(Path(source), unfinished := target.with_suffix(".part"))
        unfinished.rename(target)
    return target


def convert(source: Path, target: Path) -> None:
    """A Llama-shaped model with a byte-pair vocabulary, as GGUF in half precision."""
    config, tokenizer = (json.loads((source / name).read_text()) for name in ("config.json", "tokenizer.json"))
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)  # Ollama quantises only what says that it is not yet.
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in load_file(source / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, not the two halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        precision = numpy.float32 if weights.ndim == 1 else numpy.float16
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.astype(precision))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def ready(address: str) -> bool:
    try:
        return httpx2.get(f"{address}/api/version", trust_env=False).is_success
    except httpx2.TransportError:
        return False


@contextmanager
def serving(cache: Path, weights: Path, threads: int, *, quantise: bool) -> Iterator[str]:
    """A private Ollama that serves these weights as `local`. Yields its address."""
    program, address = ollama_program(cache), f"http://127.0.0.1:{free_port()}"
    settings = {"HOST": address, "CONTEXT_LENGTH": CONTEXT, "NUM_PARALLEL": 1, "NO_CLOUD": 1, "KEEP_ALIVE": "1h"}
    env = {"HOME": str(cache)} | {f"OLLAMA_{name}": str(value) for name, value in settings.items()}
    parameters = {"num_predict": LONGEST_REPLY, "num_thread": threads, "temperature": 0.3}
    recipe = cache / "Modelfile"
    recipe.write_text(f"FROM {weights.resolve()}\n" + "".join(f"PARAMETER {k} {v}\n" for k, v in parameters.items()))
    with (
        (cache / "ollama.log").open("w") as log,
        subprocess.Popen([program, "serve"], env=env, stdout=log, stderr=log) as ollama,
    ):
        try:
            eventually(lambda: ready(address))
            create = [program, "create", "local", "--file", recipe, *["--quantize", "q4_K_M"] * quantise]
            subprocess.run(create, env=env, stdout=log, stderr=log, check=True)
            yield address
        finally:
            ollama.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.local_model", description=__doc__)
    parser.add_argument(
        "flows", nargs="*", metavar="FLOW", help=f"any of {', '.join(model_jobs.JOBS)} (default: queen)"
    )
    parser.add_argument("--size", type=str.lower, choices=MODELS, default="135m", help="which SmolLM2 to fetch")
    parser.add_argument("--gguf", type=Path, metavar="FILE", help="a model of your own, in place of SmolLM2")
    parser.add_argument("--threads", type=int, default=0, help="by default, one for each core")
    parser.add_argument("--rounds", type=int, default=1, help="of the council's rebuttals")
    options = parser.parse_args()
    if unknown := set(options.flows) - model_jobs.JOBS.keys():
        parser.error(f"no flow is called {', '.join(unknown)}")
    cache = cache_folder() / "local-model"
    cache.mkdir(parents=True, exist_ok=True)
    weights, quantise = options.gguf or fetch(cache, options.size), options.size == "1.7b" and not options.gguf
    with serving(cache, weights, options.threads, quantise=quantise) as address, Server() as server:
        owner = server.start().owner
        print(f"Watch it at {server.link}", flush=True)
        endpoint = {"provider": "ollama", "base_url": address, "context_tokens": CONTEXT, "timeout_seconds": 3600}
        owner.post("/models", name="local", model="local", **endpoint)
        worked = True
        for flow in options.flows or ["queen"]:
            changes = {"rounds": options.rounds} if flow == "council" else {}
            outcome = model_jobs.carry_out(owner, "local", flow, cache / f"{flow}.txt", **changes)
            print(f"{flow}: {outcome.words}", flush=True)
            worked &= outcome.worked
    sys.exit(not worked)


if __name__ == "__main__":
    main()
