"""Decodes with a Llama-shaped Transformers model, in BF16 and with its layers swapped.

The weights are random, and the layers have the shapes of Llama-3.1-8B. Each scheme's logits are
checked against a twin that holds its dequantised weights. A decode step of batch 1, with a static
cache, is then timed as a CUDA graph. Without a GPU, a tiny model is checked and nothing is timed.
"""

import argparse
import copy
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

import torch
import transformers

import qgemm

LLAMA_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
TINY = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "vocab_size": 64,
}
PROMPT, CACHE = 16, 256
ROUNDS, REPLAYS = 5, 20


def build_model(layers: int, device: torch.device) -> Any:  # noqa: ANN401
    sizes: dict[str, Any] = LLAMA_8B if device.type == "cuda" else TINY
    config = transformers.LlamaConfig(num_hidden_layers=layers, **sizes)
    with device:
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return model.eval()


def measure_errors(original: Any, swapped: Any, prompt: torch.Tensor) -> tuple[float, float]:  # noqa: ANN401
    """Of the swapped model and of its BF16 twin, from the twin in float32.

    A random network amplifies roundings, so the first error is judged by the second.
    """
    twin = copy.deepcopy(original).float()
    for name, layer in swapped.named_modules():
        if isinstance(layer, qgemm.QuantLinear):
            twin.get_submodule(name).weight.copy_(layer.weight.dequantize())
    exact = twin(prompt).logits
    for parameter in twin.parameters():
        parameter.data = parameter.data.bfloat16()
    ours, theirs = (
        (model(prompt).logits - exact).norm() / exact.norm() for model in (swapped, twin)
    )
    return float(ours), float(theirs)


def start_decoding(model: Any, prompt: torch.Tensor) -> Callable[[], torch.Tensor]:  # noqa: ANN401
    """Reads the prompt. Each call of the result then appends a token, with no host work."""
    cache = transformers.StaticCache(config=model.config, max_cache_len=CACHE)
    token = model(prompt, past_key_values=cache).logits[:, -1:].argmax(-1)
    position = torch.full_like(token, PROMPT)
    slots = torch.arange(CACHE, device=prompt.device).view(1, 1, 1, -1)

    def step() -> torch.Tensor:
        # A ready mask spares Transformers its checks on the host.
        logits = model(
            token, attention_mask=slots <= position, position_ids=position, past_key_values=cache
        ).logits
        position.add_(1)
        result: torch.Tensor = token.copy_(logits.argmax(-1))
        return result

    return step


def time_graph(step: Callable[[], torch.Tensor]) -> float:
    """The median milliseconds of a replay."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    times = []
    for _ in range(1 + ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(REPLAYS):
            graph.replay()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start) / REPLAYS)
    return statistics.median(times[1:])


def report_speed(name: str, model: Any, prompt: torch.Tensor) -> None:  # noqa: ANN401
    step = start_decoding(model, prompt)
    step()
    if not prompt.is_cuda:
        print(f"{name}: decodes; not timed without a GPU", flush=True)
        return
    milliseconds = time_graph(step)
    print(f"{name}: {milliseconds:.3f} ms a token, {1e3 / milliseconds:.0f} tokens/s", flush=True)


def report_logits(scheme: str, original: Any, swapped: Any, prompt: torch.Tensor) -> None:  # noqa: ANN401
    ours, theirs = measure_errors(original, swapped, prompt)
    print(
        f"{scheme}: logits are {ours:.2e} from the float32 twin's; its BF16 self's, {theirs:.2e}",
        flush=True,
    )
    if not ours < 2 * theirs:
        raise ValueError("the logits do not match")


def attempt(action: Callable[..., object], *arguments: object) -> bool:
    """A step that fails does not stop the others."""
    try:
        action(*arguments)
    except Exception:
        traceback.print_exc()
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32, help="decoder layers (32)")
    parser.add_argument("--schemes", nargs="+", default=["w4a16"], help="weight-only ones (w4a16)")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    name = torch.cuda.get_device_name() if device.type == "cuda" else "the simulator, tiny sizes"
    print(f"{arguments.layers} layers on {name}; lm_head stays in BF16", flush=True)
    original = build_model(arguments.layers, device)
    prompt = torch.randint(original.config.vocab_size, (1, PROMPT), device=device)
    models, passed = {"bf16": original}, []
    for scheme in arguments.schemes:
        swapped = copy.deepcopy(original)
        passed.append(attempt(qgemm.swap_linear_layers, swapped, scheme))
        if passed[-1]:
            models[scheme] = swapped
            passed.append(attempt(report_logits, scheme, original, swapped, prompt))
    passed += [attempt(report_speed, name, model, prompt) for name, model in models.items()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
