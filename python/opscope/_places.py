"""Names the frames and modules that the recorder finds on the stack. It asks once for each."""

import functools
import linecache
import sys
import sysconfig
import weakref
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import torch
from torch.nn import Module

from opscope import _core
from opscope._built_in_vitals import BuiltInVitals
from opscope._core import CodeOwner, FrameUse
from opscope._guards import unobserved
from opscope._labels import Labels
from opscope._no_grad import no_grad_line

OWN_FOLDER = f"{Path(__file__).parent}/"
TORCH_FOLDER = f"{Path(torch.__file__).parent}/"
STANDARD_LIBRARY = (f"{sysconfig.get_path('stdlib')}/", "<frozen ")

# Ops below these files only work out shapes or graphs.
TRACERS = tuple(
    TORCH_FOLDER + name
    for name in (
        "_dynamo/convert_frame.py",
        "_functorch/_aot_autograd/graph_compile.py",
        "_inductor/compile_fx.py",
        "distributed/tensor/_sharding_prop.py",
    )
)

# A pipeline finds its shapes by a pass over uninitialised memory.
PIPELINE_STAGE = TORCH_FOLDER + "distributed/pipelining/stage.py"
SHAPE_PASSES = ("_forward_metadata_inference", "_backward_metadata_inference", "_shape_inference")

# Each looks at every object in the process.
MOST_SEARCHES_FOR_PARENTS = 64


class FrameFacts(NamedTuple):
    file: str
    source: str
    owner: CodeOwner
    use: FrameUse
    no_grad_line: int
    no_grad_source: str


class ModuleFacts(NamedTuple):
    path: str
    type: str
    root_type: str
    root_has_parameters: bool
    is_unregistered: bool


def is_of_triton(file: str) -> bool:
    """A kernel's line is that of its launch, and not the one in Triton through which all launches go."""
    package = getattr(sys.modules.get("triton"), "__file__", None)
    return package is not None and file.startswith(f"{Path(package).parent}/")


def owner_of(file: str) -> CodeOwner:
    if file.startswith(TORCH_FOLDER) or is_of_triton(file):
        return CodeOwner.FRAMEWORK
    if "/site-packages/" in file or "/dist-packages/" in file:
        return CodeOwner.LIBRARY
    return CodeOwner.FRAMEWORK if file.startswith(STANDARD_LIBRARY) else CodeOwner.USER


def children_of(module: Module) -> list[Module]:
    """Also for a module that is half built, or a proxy for a scripted one."""
    table = vars(module).get("_modules")
    return list(table.values()) if isinstance(table, dict) else []


class Places:
    module_call_code = Module._call_impl.__code__

    def __init__(self, labels: Labels, vitals: BuiltInVitals) -> None:
        self._labels = labels
        self._vitals = vitals
        self._codes: list[CodeType] = []  # kept, since the recorder knows them by address
        self._modules: dict[int, tuple[weakref.ref[Module], ModuleFacts]] = {}
        self._unregistered: set[int] = set()
        self._searches = 0

    def release(self) -> None:
        self._codes.clear()
        self._modules.clear()

    @unobserved
    def describe_frame(self, code: CodeType, line: int) -> FrameFacts:
        self._codes.append(code)
        _core.watch_module_class(Module)
        file = code.co_filename
        finds_shapes = file in TRACERS or (file == PIPELINE_STAGE and code.co_name in SHAPE_PASSES)
        use = FrameUse.SUPPRESSES if finds_shapes else FrameUse.SHOWN
        owner = owner_of(file)
        source = linecache.getline(file, line).strip()
        block = 0 if owner == CodeOwner.FRAMEWORK else no_grad_line(linecache.getlines(file), line)
        use = FrameUse.HIDDEN if file.startswith(OWN_FOLDER) else use
        return FrameFacts(file, source, owner, use, block, linecache.getline(file, block).strip())

    @unobserved
    def describe_module(self, module: Module, callers: list[Module]) -> ModuleFacts:
        """`callers` are the modules on the stack, innermost first."""
        if id(module) not in self._modules:
            # By its first forward pass a program has chosen its settings, and it may not live to see a backward.
            if not self._modules:
                self._vitals.refresh()
            root = self._root_of(module)
            known_caller = self._modules.get(id(callers[0])) if callers else None
            self._add_tree(root, known_caller[1] if known_caller and root is module else None)
        facts = self._modules[id(module)][1]
        return facts._replace(path=self._path_of(module, callers))

    def _path_of(self, module: Module, callers: list[Module]) -> str:
        """A module that is registered in several places, or in none, goes by the one that it is called from."""
        path = self._modules[id(module)][1].path
        if not callers or id(callers[0]) not in self._modules:
            return path
        host = self._path_of(callers[0], callers[1:])
        if id(module) in self._unregistered:
            return f"{host}.{type(module).__name__}"
        if host == self._modules[id(callers[0])][1].root_type or path.startswith(f"{host}."):
            return path
        return next((name for name, inner in Module.named_modules(callers[0], prefix=host) if inner is module), path)

    def _root_of(self, module: Module) -> Module:
        """Find the outermost module that holds this one, which is not on the stack after `model.forward(x)`."""
        if not (module._modules or module._parameters) or self._searches == MOST_SEARCHES_FOR_PARENTS:
            return module
        self._searches += 1
        parents = {id(child): parent for parent in _core.instances_of(Module) for child in children_of(parent)}
        while id(module) in parents:
            module = parents.pop(id(module))
        return module

    def _add_tree(self, root: Module, host: ModuleFacts | None) -> None:
        """Name modules as `named_modules` does. A root, or one that its `host` calls unregistered, goes by class."""
        root_type = type(root).__name__
        prefix = f"{host.path}.{root_type}" if host else ""
        has_parameters = self._labels.add_model(root, prefix)
        if host:
            self._unregistered.add(id(root))
        for path, module in Module.named_modules(root, prefix=prefix):
            if id(module) in self._modules:
                continue
            facts = ModuleFacts(
                path or root_type,
                type(module).__name__,
                host.root_type if host else root_type,
                has_parameters or (host is not None and host.root_has_parameters),
                host is not None,
            )
            _core.watch_module_class(type(module))
            self._modules[id(module)] = self._watch(module), facts

    def _watch(self, module: Module) -> weakref.ref[Module]:
        address = id(module)

        def forget(*_: object) -> None:
            self._modules.pop(address, None)
            self._unregistered.discard(address)
            _core.forget_module(address)

        return weakref.ref(module, functools.partial(_core.uninterrupted, forget))
