"""Times a Llama-3.1-8B shape from `qgemm.from_pretrained`, beside the same model in BF16.

It covers loading, compiled `generate`, a LoRA step and one layer's eager call. The weights are
random. Without a GPU, a tiny model goes through the same steps, and the times mean nothing.
"""

import argparse
import functools
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file

import qgemm
from decode import build_model

Model = Any

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
GROUP = 128
NEW_TOKENS, LENGTHS, CALLS = (128, (512, 2048), 200) if DEVICE.type == "cuda" else (2, (4,), 1)


def measure(work: Callable[[], object], warm_ups: int = 2, runs: int = 5) -> float:
    """The median seconds."""
    times = []
    for _ in range(warm_ups + runs):
        start = time.perf_counter()
        work()
        torch.get_device_module(DEVICE).synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_ups:])


def save_int4(model: Model, folder: Path) -> int:
    """Its shapes with random codes, as compressed-tensors stores W4A16. Returns the bytes."""
    tensors = {}
    for name, tensor in model.state_dict().items():
        if not name.endswith("_proj.weight"):
            tensors[name] = tensor.cpu()
            continue
        n, k = tensor.shape
        codes = torch.randint(1, 16, (2, n, k // 2), dtype=torch.uint8, device=DEVICE)
        tensors[f"{name}_packed"] = (codes[0] + 16 * codes[1]).view(torch.int32).cpu()
        tensors[f"{name}_shape"] = torch.tensor([n, k])
        tensors[f"{name}_scale"] = torch.full((n, k // GROUP), 0.004, dtype=torch.bfloat16)
    save_file(tensors, folder / "model.safetensors")
    weights = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": GROUP}
    stored = {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "ignore": ["lm_head"],
        "config_groups": {"all": {"targets": ["Linear"], "weights": weights}},
    }
    type(model.config)(**model.config.to_dict(), quantization_config=stored).save_pretrained(folder)
    return sum(each.nbytes for each in tensors.values())


def load(floats: Model) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        size = save_int4(floats, Path(folder))
        read = functools.partial(qgemm.from_pretrained, folder, device_map=DEVICE.type)
        print(f"loading {size / 2**30:.2f} GiB: {measure(read, 1, 1):.1f} s", flush=True)
        if DEVICE.type != "cuda":
            return read()
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        model = read()
        print(f"its peak: {(torch.cuda.max_memory_allocated() - before) / size:.2f}x that size")
        return model


def time_generate(model: Model) -> float:
    """A static cache makes Transformers compile the step."""
    prompt = torch.arange(3, 19, device=DEVICE)[None]
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    options = {"do_sample": False, "cache_implementation": "static", "pad_token_id": 0, **lengths}
    return measure(lambda: model.generate(prompt, **options), runs=3) / NEW_TOKENS


def time_lora(model: Model) -> dict[int, float]:
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear")).train()
    optimizer = torch.optim.AdamW([each for each in tuned.parameters() if each.requires_grad])

    def step(tokens: torch.Tensor) -> None:
        tuned(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    batches = (torch.randint(model.config.vocab_size, (1, n), device=DEVICE) for n in LENGTHS)
    return {each.numel(): measure(functools.partial(step, each)) for each in batches}


def report_calls(width: int, schemes: list[str]) -> None:
    """Few enough at once that the GPU's queue never fills, so this is the host's time."""
    linear = torch.nn.Linear(width, width, False, DEVICE, torch.bfloat16).requires_grad_(False)
    layers = {"nn.Linear": linear} | {s: qgemm.QuantLinear.from_float(linear, s) for s in schemes}
    for name, layer in layers.items():
        figures = []
        for needs_gradient in False, True:
            x = linear.weight.new_ones(1, 1, width).requires_grad_(needs_gradient)
            wait = torch.get_device_module(DEVICE).synchronize
            times = timeit.repeat(functools.partial(layer, x), wait, number=CALLS, repeat=9)
            figures.append(1e6 * statistics.median(times) / CALLS)
        print(f"a call of {name}: {figures[0]:.1f} us, or {figures[1]:.1f} with a gradient")


def main() -> int:
    steps = ["calls", "generate", "lora"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32, help="decoder layers (32)")
    parser.add_argument("--steps", nargs="*", choices=steps, default=steps, help="after loading")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    print(torch.cuda.get_device_name() if DEVICE.type == "cuda" else "the simulator, tiny sizes")
    floats = build_model(arguments.layers, DEVICE)
    models = load(floats), floats
    if "calls" in arguments.steps:
        report_calls(floats.config.hidden_size, ["w4a16", "fp8-block", "fp8", "w8a8"])
    if "generate" in arguments.steps:
        ours, theirs = map(time_generate, models)
        print(f"generate: {1 / ours:.0f} tokens/s, BF16 {1 / theirs:.0f}: {theirs / ours:.2f}x")
    if "lora" in arguments.steps:
        first, second = map(time_lora, models)
        for length, ours in first.items():
            print(
                f"LoRA on {length} tokens: {1e3 * ours:.0f} ms, {ours / second[length]:.2f}x BF16's"
            )
    return 0


if __name__ == "__main__":
    sys.exit(main())
