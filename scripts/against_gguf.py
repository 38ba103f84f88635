"""Compares the command, whose path is the one argument, with the `gguf` package."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import load_file, save_file

FORMATS = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl", "mxfp4"]
FORMATS += ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]
ROWS, TERMS = 128, 256


def kernelmark(*args: str | Path) -> str:
    done = subprocess.run([sys.argv[1], *args], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"kernelmark failed on {args}:\n{done.stdout}{done.stderr}")
    return done.stdout


def compare_decoding(name: str, folder: Path) -> None:
    """An identity matrix times random blocks is what those blocks decode to, exactly."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    count = ROWS * TERMS // elements
    blocks = np.random.default_rng(0).integers(0, 256, (2 * count, size), dtype=np.uint8)
    with np.errstate(all="ignore"):
        is_finite = (np.abs(gguf.dequantize(blocks, kind)) < 1e12).all(axis=1)
    weights = blocks[is_finite][:count].reshape(ROWS, -1)
    given, dump = folder / "given.safetensors", folder / "dump.safetensors"
    save_file({"x": np.eye(TERMS, dtype=np.float32), "w": weights}, given)
    case = f"linear:m={TERMS},n={ROWS},k={TERMS},weights={name}"
    kernelmark("check", case, "--device=cpu", "--kernel=naive", "--tensors", given, "--dump", dump)
    np.testing.assert_array_equal(load_file(dump)["out"].T, gguf.dequantize(weights, kind), name)
    print(f"{name}: {count} blocks decode alike")


def compare_model(folder: Path) -> None:
    """Writes a mixture of experts with a weight in each format, and reads its decode step back."""
    path, hidden, inner, experts, vocabulary = folder / "model.gguf", 256, 512, 4, 96
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_embedding_length(hidden)
    writer.add_block_count(len(FORMATS))
    writer.add_feed_forward_length(inner)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_expert_count(experts)
    writer.add_expert_used_count(2)
    writer.add_token_list([f"token {number}" for number in range(vocabulary)])
    writer.add_token_scores([0.0] * vocabulary)
    writer.add_chat_template("long " * 1000)
    expected: Counter[str] = Counter()

    def add(name: str, shape: tuple[int, ...], weights: str) -> None:
        kind = gguf.GGMLQuantizationType[weights.upper()]
        raw = np.zeros(gguf.quant_shape_to_byte_shape(shape, kind), dtype=np.uint8)
        writer.add_tensor(f"{name}.weight", raw, raw_dtype=kind)
        case = f"linear:m=1,n={shape[-2]},k={shape[-1]},weights={weights}"
        expected[case] += 2 if len(shape) == 3 else 1

    add("token_embd", (vocabulary, hidden), "bf16")
    for layer, weights in enumerate(FORMATS):
        add(f"blk.{layer}.ffn_gate_inp", (experts, hidden), "f16")
        for name, shape in {
            "attn_q": (hidden, hidden),
            "attn_k": (hidden // 2, hidden),
            "attn_v": (hidden // 2, hidden),
            "attn_output": (hidden, hidden),
            "ffn_gate_exps": (experts, inner, hidden),
            "ffn_up_exps": (experts, inner, hidden),
            "ffn_down_exps": (experts, hidden, inner),
        }.items():
            add(f"blk.{layer}.{name}", shape, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    record = json.loads(kernelmark("list", "--model", path, "--decode=8", "--json=-"))
    kernels = record["workloads"][0]["kernels"]
    found = {it["case"]: it["calls"] for it in kernels if it["case"].startswith("linear")}
    np.testing.assert_equal(found, dict(expected))
    print(f"a model's {len(found)} products are read alike")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in FORMATS:
            compare_decoding(name, Path(folder))
        compare_model(Path(folder))


if __name__ == "__main__":
    main()
