"""A stand-in for an extension that works on any device, and the places where kernels are tried."""

import contextlib

import pytest
import torch
from support import line_in

ON_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


@contextlib.contextmanager
def raw_pointers():
    """No observer hears of the block's ops, as of a kernel that was given pointers. Autograd does not either."""
    torch._C._autograd._enable_record_function(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch._C._autograd._enable_record_function(True)


def place_of(finding, file):
    return finding.op, finding.phase, line_in(finding.details["stack"], file)
