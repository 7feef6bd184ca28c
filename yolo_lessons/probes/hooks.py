"""Look at what flows through a model's layers, with forward hooks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from .state import Input, on_device, preserved

Layer = nn.Module | str  # a submodule, or its dotted name such as "model.4.cv1"
Layers = Layer | Iterable[Layer] | Callable[[Any], Iterable[Layer]] | None
CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def find(model: nn.Module, layers: Layers) -> dict[str, nn.Module]:
    """The chosen layers by name. None chooses the children, looking inside containers."""
    if layers is None:
        return dict(children(model)) or {"": model}
    if callable(layers) and not isinstance(layers, nn.Module):
        layers = layers(model)
    known = dict(model.named_modules(remove_duplicate=False))
    names = {part: name for name, part in model.named_modules()}
    single = isinstance(layers, str | nn.Module) or not isinstance(layers, Iterable)
    found = {}
    for layer in [layers] if single else layers:  # type: ignore[union-attr]
        name = names.get(layer) if isinstance(layer, nn.Module) else layer
        if not isinstance(name, str) or name not in known:
            seen = f"That {type(layer).__name__}" if name is None else repr(layer)
            raise ValueError(
                f"{seen} is not a layer of this {type(model).__name__}. Give one of its "
                f"submodules, or a dotted name such as {list(find(model, None))[:4]}."
            )
        found[name] = known[name]
    return found


def children(model: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    for name, child in model.named_children():
        if isinstance(child, CONTAINERS):
            yield from children(child, f"{prefix}{name}.")
        else:
            yield prefix + name, child


def tensors(value: Any) -> list[Tensor]:
    """The floating-point tensors in a tensor, or in nested lists, tuples and dicts."""
    return [t for t in tree_leaves(value) if isinstance(t, Tensor) and t.is_floating_point()]


def each(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """`value` with `function` applied to every tensor in it."""
    return tree_map_only(Tensor, function, value)


@contextmanager
def watching(
    model: nn.Module, layers: Layers, see: Callable[[str, nn.Module, Any], Any],
    inputs: bool = False,
) -> Iterator[None]:  # fmt: skip
    """Call `see(name, layer, value)` as each layer runs. A second run is named "name (2)"."""
    chosen, runs = find(model, layers), Counter[str]()

    def hook(name: str, layer: nn.Module, given: tuple[Any, ...], *output: Any) -> Any:
        runs[name] += 1
        label = (name or type(layer).__name__) + (f" ({runs[name]})" if runs[name] > 1 else "")
        values = output or given
        return see(label, layer, values[0] if len(values) == 1 else values)

    with ExitStack() as hooks:
        for name, layer in chosen.items():
            attach: Any = layer.register_forward_pre_hook if inputs else layer.register_forward_hook
            hooks.enter_context(attach(partial(hook, name)))
        yield
    if layers is not None and (idle := [name for name in chosen if not runs[name]]):
        raise ValueError(
            f"The forward pass never calls {idle}, so there is nothing to measure. If it is a "
            "container that the model loops over, choose the layers inside it: list(container)."
        )


class SeenEnough(Exception):
    """Ends a forward pass early."""


def activations(
    model: nn.Module, x: Input, layers: Layers = None, inputs: bool = False, train: bool = False,
    *, first_only: bool = False,
) -> dict[str, Any]:  # fmt: skip
    """What comes out of each layer (or goes in), in running order: a tensor, or a list of them."""
    seen = {}

    def keep(name: str, _: nn.Module, value: Any) -> None:
        seen[name] = each(lambda t: t.to("cpu", copy=True), value)  # the next layer may overwrite
        if first_only:
            raise SeenEnough

    with (
        suppress(SeenEnough),
        preserved(model, train),
        torch.no_grad(),
        watching(model, layers, keep, inputs),
    ):
        model(each(torch.clone, on_device(x, model)))
    return seen


def activation(
    model: nn.Module, x: Input, layer: Layer, inputs: bool = False, train: bool = False
) -> Any:
    """What comes out of one layer (or goes in) the first time that it runs."""
    return next(iter(activations(model, x, [layer], inputs, train, first_only=True).values()))


def first_maps(maps: Any) -> Tensor:
    """(C, H, W) floats on the CPU from (H, W), (C, H, W), or the first of a batch or a list."""
    if isinstance(maps, list | tuple) and maps and isinstance(maps[0], Tensor):
        maps = maps[0]
    maps = (maps if isinstance(maps, Tensor) else torch.tensor(maps.copy())).detach().cpu().float()
    if not 2 <= maps.ndim <= 4:
        raise ValueError(f"Maps must be (H, W), (C, H, W) or (B, C, H, W), not {list(maps.shape)}.")
    return maps[0] if maps.ndim == 4 else maps.reshape(-1, *maps.shape[-2:])


def busiest(maps: Tensor, count: int) -> list[int]:
    """The `count` channels that vary most across the image, best first.

    A channel whose correlation with a better one is beyond ±0.9 goes to the back of the queue.
    """
    flat = first_maps(maps).flatten(1).nan_to_num(0, 0, 0)  # (C, H * W)
    order = flat.std(dim=1, correction=0).argsort(descending=True, stable=True).tolist()
    pattern = nn.functional.normalize(flat - flat.mean(dim=1, keepdim=True), dim=1)
    chosen: list[int] = []
    for channel in order:
        if len(chosen) >= count:
            break
        if pattern[channel].any() and ((pattern[chosen] @ pattern[channel]).abs() <= 0.9).all():
            chosen.append(channel)
    return (chosen + [channel for channel in order if channel not in chosen])[:count]
