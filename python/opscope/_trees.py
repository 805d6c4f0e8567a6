"""Takes a batch or a call's arguments apart into what JSON can hold, and puts them together again."""

import copy
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

# A kind, and what goes with it: a leaf, a plain value, or the children with their keys.
Tree = tuple[str, Any]

PLAIN = {type(None), bool, int, float, str}
DEEPEST = 8
MOST_NODES = 20_000


def is_plain_tensor(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and value.layout is torch.strided
        and not (value.is_meta or value.is_quantized or value.is_nested or torch._is_functional_tensor(value))
        and torch._C._has_storage(value)
    )


def has_memory(tensor: torch.Tensor) -> bool:
    """Sharding frees a tensor's storage and leaves its shape, so that reading it would crash."""
    return tensor.untyped_storage().nbytes() > 0 or tensor.numel() == 0


def is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray and value.dtype.kind in "biuf" and value.dtype.isnative


def children_of(value: Any) -> tuple[str, list[tuple[Any, Any]]]:
    """Runs none of the program's code."""
    if isinstance(value, list | tuple):
        return "list", list(enumerate(list.__iter__(value) if isinstance(value, list) else tuple.__iter__(value)))
    if isinstance(value, dict):
        return "dict", [(key, item) for key, item in dict.items(value) if type(key) in PLAIN]
    if type(value).__dictoffset__ == 0 or callable(value) or isinstance(value, torch.Tensor | type(sys)):
        return "other", []
    return "object", list(object.__getattribute__(value, "__dict__").items())


def flatten(root: object, leaf: Callable[[Any], Any]) -> Tree:
    """`leaf` is given each tensor and array, and may return None for one that is to be left out."""
    return visit(root, leaf, 0, itertools.count())


def visit(value: Any, leaf: Callable[[Any], Any], depth: int, nodes: Iterator[int]) -> Tree:
    if type(value) in PLAIN:
        return "value", value
    if is_plain_tensor(value) or is_array(value):
        made = leaf(value)
        return "other" if made is None else "leaf", made
    if type(value) in (list, tuple) and PLAIN.issuperset(map(type, value)):
        return "values", list(value)
    kind, children = children_of(value) if depth < DEEPEST and next(nodes) < MOST_NODES else ("other", [])
    return kind, [(key, visit(child, leaf, depth + 1, nodes)) for key, child in children]


def tensors_in(root: object) -> list[torch.Tensor]:
    found: list[Any] = []
    flatten(root, found.append)
    return [one for one in found if isinstance(one, torch.Tensor)]


def is_whole(tree: Tree) -> bool:
    kind, contents = tree
    return kind in ("leaf", "value", "values") or (kind != "other" and all(is_whole(child) for _, child in contents))


def like(template: Any, items: list[Any]) -> Any:
    if hasattr(template, "_fields") and len(items) == len(template):
        return template._make(items)
    return tuple(items) if isinstance(template, tuple) else items


def with_children(template: Any, kind: str, children: dict[Any, Any]) -> Any:
    if kind == "list":
        return like(template, list(children.values()))
    made = {} if template is None else copy.copy(template)
    for key, child in children.items():
        (made if kind == "dict" or template is None else vars(made))[key] = child
    return made


def rebuild(tree: Tree, template: Any, leaf: Callable[[Any, Any], Any]) -> Any:
    """The template, which the program has just made in the same way, gives the classes and what was left out."""
    kind, contents = tree
    if kind in ("leaf", "value", "values", "other"):
        if kind == "leaf":
            return leaf(contents, template)
        return contents if kind == "value" else like(template, contents) if kind == "values" else template
    own_kind, own = children_of(template)
    known = dict(own) if own_kind == kind else {}
    # A list of samples may be longer than the template's.
    spare = known.get(0) if kind == "list" else None
    children = {key: rebuild(child, known.get(key, spare), leaf) for key, child in contents}
    return with_children(template if own_kind == kind else None, kind, children)


def revise(tree: Tree, live: Any, leaf: Callable[[Any, Any], Any]) -> Any:
    """Return `live` with `leaf`'s answer for each tensor that the tree has too, and itself if none is another."""
    kind, contents = tree
    if kind == "leaf":
        return leaf(contents, live) if is_plain_tensor(live) else live
    own_kind, own = children_of(live)
    if own_kind != kind or kind == "other":
        return live
    kept = dict(contents)
    children = {key: revise(kept[key], child, leaf) if key in kept else child for key, child in own}
    return live if all(children[key] is child for key, child in own) else with_children(live, kind, children)
