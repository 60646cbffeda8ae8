"""The suites, and how flags choose their shapes."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .cases import Case
from .errors import InputError

Size = tuple[int, int]
StandardCases = Callable[[str], list[Case]]


@dataclass(frozen=True)
class Model:
    """The (N, K) of its linear layers, by what tensor parallelism divides."""

    split_n: Sequence[Size]
    split_k: Sequence[Size]
    whole: Sequence[Size] = ()

    def shard(self, parts: int) -> list[Size]:
        for extent in [n for n, _ in self.split_n] + [k for _, k in self.split_k]:
            if extent % parts:
                raise InputError(f"--tp-sizes has {parts}, which does not divide {extent}")
        return [
            *self.whole,
            *((n // parts, k) for n, k in self.split_n),
            *((n, k // parts) for n, k in self.split_k),
        ]


def dense_model(qkv: int, hidden: int, intermediate: int) -> Model:
    return Model(
        [(qkv, hidden), (2 * intermediate, hidden)], [(hidden, hidden), (hidden, intermediate)]
    )


MODELS = {
    "meta-llama/Llama-3.1-8B-Instruct": dense_model(6144, 4096, 14336),
    "meta-llama/Llama-3.3-70B-Instruct": dense_model(10240, 8192, 28672),
    "mistralai/Mistral-Large-Instruct-2407": dense_model(14336, 12288, 28672),
    "Qwen/Qwen2.5-7B-Instruct": dense_model(4608, 3584, 18944),
    "Qwen/Qwen2.5-32B-Instruct": dense_model(7168, 5120, 27648),
    "Qwen/Qwen2.5-72B-Instruct": dense_model(10240, 8192, 29568),
    "deepseek-ai/DeepSeek-Coder-V2-Lite-Instruct": Model(
        [(3072, 2048), (4096, 2048), (21888, 2048), (2816, 2048)],
        [(2048, 2048), (576, 2048), (2048, 10944), (2048, 1408)],
    ),
}
DEEPSEEK_V3 = Model(
    [(36864, 7168), (24576, 7168), (32768, 512), (24576, 1536), (4096, 7168)],
    [(7168, 18432), (7168, 16384), (7168, 2048)],
    [(576, 7168), (24576, 7168), (32768, 512), (7168, 16384), (7168, 18432)],
)
# Where DeepSeek's own benchmark compares implementations, before it times any.
DEEPSEEK_TRIALS = [(512, 7168), (7168, 16384), (18432, 7168)]
SERVED_LAYERS = [
    *((6144, 4096), (28672, 4096), (4096, 14336)),  # Llama-3.1-8B
    *((2560, 8192), (8192, 7168)),  # A quarter of Llama-3.3-70B
    *((3584, 5120), (5120, 13824)),  # Half of Qwen2.5-32B
    *((4096, 7168), (7168, 2048)),  # DeepSeek-V3
    (2560, 9728),  # Qwen3-4B
]
# Servers capture a graph for each.
EVERY_M = range(40, 513, 8)
PREFILL_M = (700, 1500, 3000)

SCORED_SCHEMES = (
    *("fp8-block", "fp8-block-masked", "w4a16", "w4a16-t", "w8a16-fp8"),
    *("w8a8", "w4a8-channel", "w4a8-group", "silu-mul-fp8"),
)
SCHEMES = {
    "peers": (*SCORED_SCHEMES, "w8a16", "nvfp4-a16", "mxfp4-a16", "bf16", "fp8", "w4a8-fp8"),
    "w4a8": ("f16", "w8a8-f16", "w4a8-channel", "w4a8-group"),
    "formats": (
        *(f"w{bits}a16" for bits in range(2, 8)),
        *("nf4-a16", "mxfp4-a16", "nvfp4-a16", "mxfp8-a16"),
    ),
    "every-m": ("w4a16", "fp8-block"),
    "prefill": ("fp8-block",),
    "deepseek": ("fp8-block",),
    "fp8-weight": ("w8a16-fp8-f16",),
    "hqq": ("w4a16-hqq", "w4a16-hqq-t"),
    "moe-quant": ("silu-mul-fp8", "silu-mul-nvfp4"),
}


@dataclass(frozen=True)
class Choice:
    """What is empty stays as the suite has it."""

    suite: str
    schemes: Sequence[str] = ()
    models: Sequence[str] = ()
    tp_sizes: Sequence[int] = ()
    m: Sequence[int] = ()
    n: Sequence[int] = ()
    k: Sequence[int] = ()


def find_models(name: str) -> list[Model]:
    found = [model for key, model in MODELS.items() if name in ("all", key, key.split("/")[1])]
    if not found:
        raise InputError(f"there is no model {name!r}; there are: {', '.join(MODELS)}")
    return found


def cross(scheme: str, sizes: Sequence[Size], rows: Sequence[int]) -> list[Case]:
    return [Case(scheme, m, n, k) for n, k in sizes for m in rows]


def list_defaults(choice: Choice, scheme: str, standard: StandardCases) -> list[Case]:
    def shard(models: Sequence[Model]) -> list[Size]:
        parts = choice.tp_sizes or [1]
        return [size for model in models for each in parts for size in model.shard(each)]

    match choice.suite:
        case "w4a8" | "formats":
            names = choice.models or list(MODELS)[:1]
            sizes = shard([model for name in names for model in find_models(name)])
            between = [32, 128, 512, 1024] if choice.suite == "w4a8" else []
            return cross(scheme, sizes, sorted([1, 16, 64, 256, 2048, *between]))
        case "every-m":
            return cross(scheme, SERVED_LAYERS, EVERY_M)
        case "prefill":
            return cross(scheme, SERVED_LAYERS, PREFILL_M)
        case "deepseek":
            rows = [8, 16, 32, 64, 128, 256, 1024, 2048, 4096]
            first = [] if choice.m or choice.n or choice.k else DEEPSEEK_TRIALS
            return cross(scheme, first, [64]) + cross(scheme, shard([DEEPSEEK_V3]), rows)
        case "fp8-weight":
            return cross(scheme, [(4096, 4096)], [2**power for power in range(14)])
        case "hqq":
            return cross(scheme, [(4096, 4096)], [16, 32, 128, 256, 512, 1024])
        case "moe-quant":
            rows = [6144, 12288, 24576, 49152]
            return [Case(scheme, m, k // 2, k, 6) for k in (2048, 4096, 7168) for m in rows]
    return standard(scheme)


def resize(case: Case, choice: Choice) -> list[Case]:
    """Without a product, N follows from K."""
    return [
        replace(case, m=m, n=n if case.multiplies else k * case.n // case.k, k=k)
        for n in choice.n or [case.n]
        for k in choice.k or [case.k]
        for m in choice.m or [case.m]
    ]


def draw_mask(case: Case) -> Case:
    """The same at every M that has room for it, so that any cost of dead rows shows."""
    draws = random.Random(case.k)
    most = min(case.m, 4095)
    return replace(case, live_rows=tuple(draws.randint(1, most) for _ in range(case.groups)))


def list_cases(choice: Choice, standard: StandardCases) -> list[Case]:
    """`standard` gives the shapes on which a scheme's results are published."""
    if choice.models and choice.suite not in ("w4a8", "formats"):
        raise InputError("only the w4a8 and formats suites take --models")
    if choice.tp_sizes and choice.suite not in ("w4a8", "formats", "deepseek"):
        raise InputError("only the w4a8, formats and deepseek suites take --tp-sizes")
    if choice.n and choice.suite == "moe-quant":
        raise InputError("moe-quant takes no -n: its output is half as wide as -k")
    schemes = [
        scheme
        for name in choice.schemes or SCHEMES[choice.suite]
        for scheme in (SCORED_SCHEMES if name == "scored" else [name])
    ]
    cases = [
        draw_mask(case) if choice.suite == "moe-quant" else case
        for scheme in schemes
        for default in list_defaults(choice, scheme, standard)
        for case in resize(default, choice)
    ]
    return list(dict.fromkeys(cases))
