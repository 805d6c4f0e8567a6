"""Records what a function has returned, for `compare` to hold against another's."""

import numbers
from collections.abc import Iterator

import torch

from opscope import _core
from opscope._guards import encodable, unobserved
from opscope._subclasses import inner_tensors
from opscope._trees import children_of, is_array


def leaves(name: str, value: object, ancestors: tuple[int, ...] = ()) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield from ((name + suffix, plain) for suffix, plain in inner_tensors(value).items())
    elif is_array(value):
        yield name, torch.tensor(value.copy(), device="cpu")  # type: ignore[attr-defined]
    elif isinstance(value, float):
        yield name, torch.tensor(value, dtype=torch.float64, device="cpu")
    elif isinstance(value, numbers.Integral):
        yield name, torch.tensor(int(value) % 2**64, dtype=torch.uint64, device="cpu")
    elif isinstance(value, str | bytes):
        yield name, torch.tensor(list(ascii(value).encode()), dtype=torch.uint8, device="cpu")
    elif isinstance(value, numbers.Number):
        yield name, torch.tensor(value, device="cpu")
    elif isinstance(value, set | frozenset):
        yield from leaves(name, str(sorted(map(ascii, value))))
    elif isinstance(value, Iterator):
        raise _core.Error(f"{name} is a {type(value).__name__}, whose items are not made yet; return a list of them")
    elif id(value) not in ancestors:
        kind, children = children_of(value)
        for key, child in children:
            yield from leaves(name + (f".{key}" if kind == "object" else f"[{key!r}]"), child, (*ancestors, id(value)))


@unobserved
def note(result: object) -> None:
    # These copies are not the function's work.
    torch._C._autograd._enable_record_function(False)
    try:
        # A value without a name says that there was none, which a plain recording does not know.
        for name, tensor in list(leaves("result", result)) or [("", torch.zeros(1, device="cpu"))]:
            plain = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
            on_host = plain.cpu().resolve_conj().resolve_neg()
            _core.note_returned(encodable(name), on_host._cdata)
    finally:
        torch._C._autograd._enable_record_function(True)
