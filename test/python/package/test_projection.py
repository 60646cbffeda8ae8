"""The op that both engines' plug-ins run their linear layers through."""

import pytest
import torch
from support import BOUND, draw, error_of

import qgemm
from qgemm_engines import projection
from qgemm_engines.resident import Resident


@pytest.mark.parametrize("has_bias", [False, True])
def test_an_mlp_gives_a_token_the_same_bits_at_any_batch(has_bias):
    weights = [
        qgemm.quantize_weight(draw(n, 128) / 8, "w4a16", batch_invariant=True) for n in (256, 128)
    ]
    residents = (Resident(each.get_format(), tuple(each.get_tensors())) for each in weights)
    keys = "_".join(map(projection.register, residents))
    tensors = [tensor for each in weights for tensor in each.get_tensors().values()]
    x, bias = draw(20, 128), draw(256) if has_bias else None
    [many], [few] = (projection.project(x[:m], keys, tensors, [bias, None]) for m in (20, 4))
    assert torch.equal(many[:4], few)
    gate, up = (x.float() @ weights[0].dequantize().T + (bias if has_bias else 0)).chunk(2, -1)
    assert error_of(many, torch.nn.functional.silu(gate) * up @ weights[1].dequantize().T) < BOUND
