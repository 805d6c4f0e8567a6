"""An op that is made of others on the CPU may be one kernel on a device, and must then be recorded itself."""

import pytest
import torch
from support import recorded_ops
from torch._subclasses.fake_tensor import FakeTensorMode

import opscope

has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
PLAIN_ARGUMENTS = {"int": 0, "float": 0.1, "bool": False, "List[int]": [4], "number": 1}


def kernels_of_devices_alone():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    composite = [
        name for name in names if has_kernel(name, "CompositeImplicitAutograd") and not has_kernel(name, "CPU")
    ]
    return [(name, key.lower()) for name in composite for key in ("CUDA", "XPU", "MPS") if has_kernel(name, key)]


def call(name, device):
    base, _, overload = name.removeprefix("aten::").partition(".")
    op = getattr(getattr(torch.ops.aten, base), overload or "default")
    tensor = torch.empty(4, device=device)
    required = [argument for argument in op._schema.arguments if not argument.has_default_value()]
    op(*(tensor if "Tensor" in str(one.type) else PLAIN_ARGUMENTS.get(str(one.type)) for one in required))


@pytest.mark.skipif(torch.version.cuda is None, reason="the kernels come with torch's CUDA builds")
def test_every_such_op_is_recorded_on_its_device_and_passed_through_on_the_cpu(tmp_path):
    found = kernels_of_devices_alone()
    assert ("aten::_fused_rms_norm", "cuda") in found
    for number, (name, device) in enumerate(found):
        for place in (device, "cpu"):
            run = tmp_path / f"{number}-{place}"
            with FakeTensorMode(), torch.inference_mode(), opscope.record(run):
                call(name, place)
            assert (name in [op["op"] for op in recorded_ops(run)]) == (place == device), (name, place)
