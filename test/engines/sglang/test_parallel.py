"""Two ranks over gloo. Run as a script, this file is one of them."""

from harness import check_two_ranks, serve_as_rank
from host import Model

TENSORS = {"tp_size": 2}
EXPERTS = TENSORS | {"ep_size": 2}
CASES = [
    ("llama", "w4a16-zeros", TENSORS),
    ("qwen3", "fp8-static", TENSORS),
    ("qwen3_moe", "gptq", TENSORS),
    ("qwen3_moe", "awq", TENSORS),
    ("qwen3_moe", "fp8-block", TENSORS),
    ("qwen3_moe", "modelopt-nvfp4", EXPERTS),
    ("qwen3_moe", "w4a16", EXPERTS),
    ("qwen3_moe", "fp8-block", EXPERTS),
]


def test_two_ranks(tmp_path):
    check_two_ranks(__file__, tmp_path, CASES)


if __name__ == "__main__":
    serve_as_rank(Model, CASES)
