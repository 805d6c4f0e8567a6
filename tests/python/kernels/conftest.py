import pytest
from kernels_support import ON_GPU


@pytest.fixture(params=["cpu", "late", pytest.param("cuda", marks=ON_GPU)])
def place(request, monkeypatch):
    """A device. With "late" it is the CPU, whose digests then arrive as a device's do."""
    if request.param == "late":
        monkeypatch.setenv("OPSCOPE_DEVICE_DIGEST", "aten")
    return "cuda" if request.param == "cuda" else "cpu"
