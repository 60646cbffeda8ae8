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
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file

import qgemm
from decode import build_model

Model = Any
Work = Callable[[], object]

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
GROUP = 128
NEW_TOKENS, LENGTHS, CALLS, RUNS = (
    (128, (512, 2048), 200, 9) if DEVICE.type == "cuda" else (2, (4,), 1, 1)
)


def measure(works: Sequence[Work], warm_ups: int = 2, runs: int = RUNS) -> list[float]:
    """The median seconds of each. They take turns, since a shared host's speed drifts."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(warm_ups + runs):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            torch.get_device_module(DEVICE).synchronize()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[warm_ups:]) for own in times]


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
        print(f"loading {size / 2**30:.2f} GiB: {measure([read], 1, 1)[0]:.1f} s", flush=True)
        if DEVICE.type != "cuda":
            return read()
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        model = read()
        print(f"its peak: {(torch.cuda.max_memory_allocated() - before) / size:.2f}x that size")
        return model


def make_generation(model: Model) -> Work:
    """A static cache makes Transformers compile the step."""
    prompt = torch.arange(3, 19, device=DEVICE)[None]
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    options = {"do_sample": False, "cache_implementation": "static", "pad_token_id": 0, **lengths}
    return functools.partial(model.generate, prompt, **options)


def make_lora_step(model: Model) -> Callable[[torch.Tensor], None]:
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear")).train()
    optimizer = torch.optim.AdamW([each for each in tuned.parameters() if each.requires_grad])

    def step(tokens: torch.Tensor) -> None:
        tuned(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def report_lora(models: Sequence[Model]) -> None:
    steps = [make_lora_step(model) for model in models]
    for length in LENGTHS:
        tokens = torch.randint(models[0].config.vocab_size, (1, length), device=DEVICE)
        ours, theirs = measure([functools.partial(step, tokens) for step in steps])
        print(f"LoRA on {length} tokens: {1e3 * ours:.0f} ms, {ours / theirs:.2f}x BF16's")


def report_calls(width: int, schemes: list[str]) -> None:
    """The GPU takes less time for each than the host, so this is the host's."""
    linear = torch.nn.Linear(width, width, False, DEVICE, torch.bfloat16).requires_grad_(False)
    layers = {"nn.Linear": linear} | {s: qgemm.QuantLinear.from_float(linear, s) for s in schemes}

    def call(layer: torch.nn.Module, x: torch.Tensor) -> None:
        for _ in range(CALLS):
            layer(x)

    inputs = [linear.weight.new_ones(1, 1, width).requires_grad_(each) for each in (False, True)]
    works = [functools.partial(call, layer, x) for layer in layers.values() for x in inputs]
    us = [1e6 * seconds / CALLS for seconds in measure(works)]
    for name, plain, tracked in zip(layers, us[::2], us[1::2], strict=True):
        print(f"a call of {name}: {plain:.1f} us, or {tracked:.1f} with a gradient")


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
        ours, theirs = (
            each / NEW_TOKENS
            for each in measure(list(map(make_generation, models)), runs=min(RUNS, 3))
        )
        print(f"generate: {1 / ours:.0f} tokens/s, BF16 {1 / theirs:.0f}: {theirs / ours:.2f}x")
    if "lora" in arguments.steps:
        report_lora(models)
    return 0


if __name__ == "__main__":
    sys.exit(main())
