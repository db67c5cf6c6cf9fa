"""Every portable kernel compiles for CUDA with the argument types that the product passes."""

import importlib
import pkgutil
import re
from unittest.mock import patch

import pytest
from fake_cuda import FakeCudaMode
from radiance.ball_captures import CAPTURES

import mfn3d
from mfn3d import ops
from mfn3d.backend import portable
from mfn3d.backend.cuda_launcher import get_signature
from mfn3d.backend.portable import PortableKernel

cuda_compiler = pytest.importorskip("mfn3d.backend.cuda_compiler")

ARCHITECTURES = ("sm_75", "sm_90")  # the oldest supported, and Hopper


def find_kernels():
    kernels = {}
    for module_info in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        for value in vars(importlib.import_module(module_info.name)).values():
            if isinstance(value, PortableKernel):
                kernels[f"{value.function.__module__}.{value.function.__name__}"] = value
    return kernels


KERNELS = find_kernels()


def launch_every_kernel():
    """The smallest jobs that use all the kernels."""
    field = mfn3d.fit_nerf(CAPTURES["object"](), steps=1, device="cuda")
    field.depth(field.cameras[0].downscale(8))


@pytest.fixture(scope="module")
def signatures():
    """The signatures with which each kernel's function is launched."""
    signatures = {kernel.function: set() for kernel in KERNELS.values()}
    with FakeCudaMode(), patch.object(portable, "launch_on_cuda", wraps=portable.launch_on_cuda) as launch:
        launch_every_kernel()
        for call in launch.call_args_list:
            function, _, _, arguments = call.args
            signatures[function].add(get_signature(arguments))
    return signatures


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_compiles_without_float64_instructions(signatures, name, architecture):
    kernel = KERNELS[name]
    assert signatures[kernel.function], "launch_every_kernel does not launch this kernel"
    for signature in signatures[kernel.function]:
        compiled = cuda_compiler.compile_kernel(
            kernel.function, kernel.threads_per_element, signature, architecture
        )
        assert compiled.cubin.startswith(b"\x7fELF")
        assert f".entry {compiled.name}(" in compiled.ptx
        assert f".target {architecture}" in compiled.ptx
        assert re.findall(r".*\.f64.*", compiled.ptx) == []
