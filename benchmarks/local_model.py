"""`make local-model`: a whole flow against a real model on this machine. It proves the plumbing, not judgement."""

import argparse
import asyncio
import json
import subprocess
import sys
from pathlib import Path

import gguf
import httpx2
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from hivecenter.home import cache_folder
from hivecenter.local import packages
from tests.support.server import Server, eventually, free_port

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT, LONGEST_REPLY = 8192, 700
COMMANDS = {
    "queen": ["run", "Write a two-line greeting for new users.", "--no-triage", "--dimension", "clarity"],
    "council": ["council", "Should a team write tests?", "--seats", "3", "--strategy", "quorum", "--rounds", "0"],
}


def llama_server(cache: Path) -> Path:
    program = cache / "llama/bin/llama-server"
    if not program.exists():
        asyncio.run(packages.install(["llama.cpp * cpu*"], cache / "llama", cache / "packages"))
    return program


def small_model(cache: Path) -> Path:
    target = cache / "smollm2.gguf"
    if not target.exists():
        source = snapshot_download(MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
        convert(Path(source), unfinished := target.with_suffix(".part"))
        unfinished.rename(target)
    return target


def convert(source: Path, target: Path) -> None:
    """A Llama-shaped model with a byte-pair vocabulary, as GGUF in half precision."""
    config, tokenizer = (json.loads((source / name).read_text()) for name in ("config.json", "tokenizer.json"))
    writer = gguf.GGUFWriter(target, "llama")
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
        return httpx2.get(f"{address}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.local_model", description=__doc__)
    parser.add_argument("flow", nargs="?", choices=COMMANDS, default="queen")
    parser.add_argument("--gguf", type=Path, metavar="FILE", help=f"a model of your own, in place of {MODEL}")
    options = parser.parse_args()
    cache, port = cache_folder() / "local-model", free_port()
    cache.mkdir(parents=True, exist_ok=True)
    limits = ["--ctx-size", CONTEXT, "--n-predict", LONGEST_REPLY, "--parallel", 1, "--repeat-penalty", 1.3]
    command = [llama_server(cache), "--model", options.gguf or small_model(cache), "--port", port, *limits]
    with (
        (cache / "llama.log").open("w") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as llama,
        Server() as server,
    ):
        try:
            address = f"http://127.0.0.1:{port}"
            eventually(lambda: ready(address))
            owner = server.start().owner
            owner.post(
                "/models", name="local", provider="openai", model="local", base_url=f"{address}/v1", timeout_seconds=600
            )
            arguments = [*COMMANDS[options.flow], "--model", "local", "--hive", owner.new_hive().slug]
            sys.exit(subprocess.run([*server.program, *arguments], env=server.env).returncode)
        finally:
            llama.terminate()


if __name__ == "__main__":
    main()
