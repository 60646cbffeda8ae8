"""A gated MLP whose int4 weights are shared by two ranks.

    python examples/tensor_parallel.py

The gate and up projections are column-parallel, and the down projection is row-parallel, so one
all-reduce joins the ranks. With two GPUs they use NCCL; otherwise gloo, on the simulator.
"""

import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn

import qgemm

RANKS = 2
GROUP = 128
# A rank's 192 columns of the down projection end in the middle of a group.
HIDDEN, INNER = 128, 384


def draw_weight(n: int, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Codes and scales, such as a checkpoint holds."""
    codes = torch.randint(-8, 8, (n, k), dtype=torch.int8)
    return codes, ((1 + torch.rand(n, k // GROUP)) / (6 * k**0.5)).bfloat16()


def dequantize(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return codes * scales.float().repeat_interleave(GROUP, dim=1)


def run_rank(rank: int, meeting: Path) -> None:
    has_gpus = torch.cuda.device_count() >= RANKS
    device = torch.device(f"cuda:{rank}" if has_gpus else "cpu")
    backend = "nccl" if has_gpus else "gloo"
    dist.init_process_group(backend, f"file://{meeting}", world_size=RANKS, rank=rank)

    torch.manual_seed(0)
    gate, up = draw_weight(INNER, HIDDEN), draw_weight(INNER, HIDDEN)
    down_codes, down_scales = draw_weight(HIDDEN, INNER)
    x = torch.randn(4, HIDDEN).bfloat16()

    first, end = rank * INNER // RANKS, (rank + 1) * INNER // RANKS
    codes, scales = (torch.cat([g[first:end], u[first:end]]) for g, u in zip(gate, up, strict=True))
    gate_up = qgemm.pack_weight("w4a16", codes, scales, ending="silu-mul").to(device)
    # The shard keeps the scales that it overlaps. From a checkpoint, give shard="k:0/2" instead.
    down = qgemm.pack_weight(
        "w4a16",
        down_codes[:, first:end],
        down_scales[:, first // GROUP : -(-end // GROUP)],
        column_origin=first,
        out_dtype=torch.float32,
    ).to(device)

    y = qgemm.matmul(qgemm.matmul(x.to(device), gate_up), down)
    dist.all_reduce(y)
    dist.destroy_process_group()

    g, u = x.float() @ dequantize(*gate).T, x.float() @ dequantize(*up).T
    expected = (torch.nn.functional.silu(g) * u) @ dequantize(down_codes, down_scales).T
    error = float((y.cpu() - expected).norm() / expected.norm())
    print(f"rank {rank} on {device}: {error:.1e} from the whole MLP in float32")
    # Two products, each of which may be 8e-3 off.
    if not error < 1.6e-2:
        sys.exit(1)


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        spawn(run_rank, (Path(folder) / "meeting",), RANKS)
