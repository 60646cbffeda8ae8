"""Fusing norms and SwiGLU into our linear layers, in the graph that Dynamo gives vLLM.

The graph shows every use of a value, so this is safe in any model. A fused node takes the place of
the first that it replaces, where its inputs still have the values that they had.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from vllm import envs
from vllm.config import VllmConfig

from qgemm_engines.projection import project, warm_up
from qgemm_engines.startup import compile_together

_VALUE = "example_value"


def _get_value(node: fx.Node) -> Any:  # noqa: ANN401
    return node.meta.get(_VALUE)


def _match(node: object, *targets: object, users: int = 1) -> tuple[Any, ...] | None:
    """The arguments of a call of one of `targets`, if it has so many users."""
    if not isinstance(node, fx.Node) or not node.op.startswith("call") or node.kwargs:
        return None
    return node.args if node.target in targets and len(node.users) == users else None


def _skip_views(node: fx.Node) -> tuple[fx.Node, list[fx.Node]]:
    """What `node` is a view of, with the same rows and for no other use; and those views."""
    views = []
    while viewed := _match(node, "view"):
        if _get_value(viewed[0]).shape[-1] != _get_value(node).shape[-1]:
            break
        views.append(node)
        node = viewed[0]
    return node, views


def _take_sizes_from_inputs(graph: fx.Graph) -> None:
    """Otherwise a value that is only asked for its rows would seem to be in use."""
    inputs = {
        str(_get_value(node)): node
        for node in graph.find_nodes(op="placeholder")
        if isinstance(_get_value(node), torch.SymInt)
    }
    for size in graph.find_nodes(op="call_method", target="size"):
        for extent in (*size.users, size):
            value = _get_value(extent)
            if isinstance(value, torch.SymInt) and str(value) in inputs:
                extent.replace_all_uses_with(inputs[str(value)])
            if not extent.users and (extent is size or extent.target is operator.getitem):
                graph.erase_node(extent)


def _replace(arguments: tuple[Any, ...], results: list[fx.Node], old: list[fx.Node]) -> None:
    """Puts a `project` for `results` before the last of `old`, which lists users first."""
    graph = old[0].graph
    with graph.inserting_before(old[-1]):
        fused = graph.call_function(project, arguments)
        fused.meta[_VALUE] = [_get_value(each) for each in results]
        for index, result in enumerate(results):
            # A piece numbers its nodes on from any input named like them. With an input called
            # `getitem_108`, no two layers' pieces would be alike, and vLLM would compile each.
            new = graph.create_node("call_function", operator.getitem, (fused, index), name="fused")
            result.replace_all_uses_with(new, propagate_meta=True)
    for node in old:
        graph.erase_node(node)


def _find_result(node: fx.Node) -> fx.Node | None:
    """That of a `project` which can move up, since it has no norm and only reads parameters."""
    if (arguments := _match(node, project)) is None or len(arguments) != 4:
        return None
    tensors = (each for each in (*arguments[2], *arguments[3]) if each is not None)
    return next(iter(node.users)) if all(each.op == "placeholder" for each in tensors) else None


def _fuse_gate(down: fx.Node) -> None:
    """`project(silu(y[..., :d]) * y[..., d:])`, where y is another's result."""
    product, views = _skip_views(down.all_input_nodes[0])
    factors = _match(product, operator.mul)
    activated = factors and _match(factors[0], torch.nn.functional.silu)
    if not (result := _find_result(down)) or not factors or not activated:
        return
    gate, up = (_match(each, operator.getitem) for each in (activated[0], factors[1]))
    width = _get_value(product).shape[-1]
    if not gate or not up or gate != (up[0], (..., slice(width))):
        return
    if up[1] != (..., slice(width, None)) or len(up[0].users) != 2:
        return
    y: Any = up[0]
    more_views = []
    if viewed := _match(y, "view", users=2):
        y, more_views = viewed[0], [y]
    taken = _match(y, operator.getitem, users=1 if more_views else 2)
    is_result = taken and _find_result(taken[0]) is y
    if not taken or not is_result or _get_value(y).shape[-1] != 2 * width:
        return
    (x, *first), (_, *second) = taken[0].args, down.args
    arguments = (x, f"{first[0]}_{second[0]}", first[1] + second[1], first[2] + second[2])
    gating = [product, *factors, activated[0]]
    _replace(arguments, [result], [result, down, *views, *gating, *more_views, y, taken[0]])


def _find_addends(norm: fx.Node) -> tuple[Any, ...] | None:
    """Those of a residual add that comes straight before it."""
    total, previous = norm.all_input_nodes[0], norm.prev
    if previous is norm.args[1]:
        previous = previous.prev
    addends = _match(total, operator.add, users=len(total.users))
    if total is not previous or not addends or not all(isinstance(a, fx.Node) for a in addends):
        return None
    values = [_get_value(each) for each in (total, *addends)]
    kinds = {(str(getattr(v, "shape", None)), getattr(v, "dtype", None)) for v in values}
    return addends if len(kinds) == 1 else None


def _replace_norm(
    normed: fx.Node, layers: tuple[Any, ...], result: fx.Node, users: list[fx.Node]
) -> None:
    """If `normed` is a norm's, one `project` of `layers` takes its place and that of `users`."""
    ir, old, count = torch.ops.vllm_ir, [*users, normed], 1 if users else len(normed.users)
    residual = total = None
    if plain := _match(normed, ir.rms_norm.default, users=count):
        x, weight, eps, size = plain
        if addends := _find_addends(normed):
            total, (x, residual) = x, addends
    elif (taken := _match(normed, operator.getitem, users=count)) and taken[1] == 0:
        adding = ir.fused_add_rms_norm
        if not (added := _match(taken[0], adding.default, adding.maybe_inplace, users=2)):
            return
        x, residual, weight, eps, size = added
        [total] = (each for each in taken[0].users if each is not normed)
        old += [total, taken[0]]
    else:
        return
    if weight is None or size is not None or not isinstance(eps, float):
        return
    if any(_get_value(each).dtype != _get_value(x).dtype for each in (weight, residual or x)):
        return
    _replace((x, *layers, weight, eps, residual), [result, total] if total else [result], old)
    if plain and total:
        total.graph.erase_node(total)


def _fuse_norm(layer: fx.Node) -> None:
    normed, views = _skip_views(layer.all_input_nodes[0])
    if result := _find_result(layer):
        _replace_norm(normed, layer.args[1:], result, [result, layer, *views])


def _take_norm_before(experts: fx.Node) -> None:
    """Unlike Inductor's, ours starts before the GEMM that it follows has ended."""
    normed = experts.all_input_nodes[0]
    while normed.op == "call_method" and normed.target == "view":
        normed = normed.all_input_nodes[0]
    if _get_value(normed).ndim == 2 and _get_value(normed).itemsize == 2:
        _replace_norm(normed, ("", [], []), normed, [])


def _describe_call(node: fx.Node) -> tuple[Any, ...]:
    """As the arguments of `warm_up`."""
    arguments: tuple[Any, ...] = (*node.args, None, 0.0, None)
    x, keys, _, biases, norm, eps, residual = arguments[:7]
    has_biases, value = tuple(bias is not None for bias in biases), _get_value(x)
    form = value.shape[-1], value.dtype, value.device
    return keys, has_biases, *form, eps if norm else None, residual is not None


def fuse(module: fx.GraphModule, config: VllmConfig) -> None:
    graph = module.graph

    def list_layers() -> list[fx.Node]:
        return list(graph.find_nodes(op="call_function", target=project))

    experts = [node for node in graph.nodes if str(node.target).startswith("vllm.moe_forward")]
    if not list_layers() and not experts:
        return
    passes = config.compilation_config.pass_config
    # vLLM fuses a norm with the all-reduce before it, and its own is batch-invariant.
    keeps_norms = passes.fuse_allreduce_rms or envs.VLLM_BATCH_INVARIANT
    _take_sizes_from_inputs(graph)
    for step in (_fuse_gate,) if keeps_norms else (_fuse_gate, _fuse_norm):
        for layer in list_layers():
            step(layer)
    for node in [] if keeps_norms else experts:
        _take_norm_before(node)
    graph.lint()
    module.recompile()
    calls = {_describe_call(layer) for layer in list_layers()}
    device = _get_value((list_layers() + experts)[0].all_input_nodes[0]).device
    compile_together([functools.partial(warm_up, *call) for call in calls], device)


@functools.cache
def install() -> None:
    # It loads Inductor, which only a worker needs.
    from vllm.compilation.backends import VllmBackend

    compile_graph: Callable[..., object] = VllmBackend.__call__

    @functools.wraps(compile_graph)
    def fuse_and_compile(backend: VllmBackend, module: fx.GraphModule, inputs: object) -> object:
        fuse(module, backend.vllm_config)
        return compile_graph(backend, module, inputs)

    VllmBackend.__call__ = fuse_and_compile
