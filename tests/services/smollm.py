# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf>=0.17", "huggingface-hub>=0.30", "ml-dtypes>=0.5", "numpy>=2", "safetensors>=0.5"]
# ///
"""Download SmolLM2 and convert it, once, to the GGUF file that llama-server runs in the tests.

uv run --script tests/services/smollm.py [REPOSITORY]

Name a larger one, such as HuggingFaceTB/SmolLM2-1.7B-Instruct, to try the examples by hand.
"""

import json
import os
import sys
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skill-orchestrator"


def gguf_of(repository):
    return CACHE / f"{repository.rpartition('/')[2].lower()}-q8_0.gguf"


GGUF = gguf_of(REPOSITORY)


def convert(repository, target):
    # Imported here because the tests read GGUF from this file without these packages.
    import gguf
    import ml_dtypes  # noqa: F401  Teaches numpy the bfloat16 of the published weights.
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file

    folder = Path(snapshot_download(repository, allow_patterns=["*.json", "merges.txt", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]

    writer = gguf.GGUFWriter(target, "llama")
    for add, key in [
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])
    writer.add_rope_dimension_count(head_size)

    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    controls = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = [token for token, _ in sorted(tokenizer["model"]["vocab"].items(), key=lambda entry: entry[1])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in controls else "NORMAL"] for token in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in load_file(folder / "model.safetensors").items():
        weights = stored.astype("float32")
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring rows of a head; the published layout pairs its two halves.
            halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
            weights = halves.transpose(0, 2, 1, 3).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    repository = sys.argv[1] if sys.argv[1:] else REPOSITORY
    target = gguf_of(repository)
    if not target.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # An interrupted conversion must not pass for a finished one.
        unfinished = target.with_suffix(f".{os.getpid()}.part")
        convert(repository, unfinished)
        unfinished.replace(target)
    print(target)
