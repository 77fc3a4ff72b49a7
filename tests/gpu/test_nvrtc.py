"""Every kernel compiles with NVRTC, which needs no GPU, under the options that CuPy passes."""

import re

import pytest

from fastobs.compute.cuda_launch import KERNELS, OPTIONS, source_code

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")

# What cupy/cuda/compiler.py adds to a RawModule's options, apart from its own include folders.
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")

ALIGNED = "fastobs::Block<float, float, true>"
INTEGERS = "fastobs::Block<short, float, false>"
DOUBLES = "fastobs::Block<double, double, true>"
# Templates compile only when they are named: for each, the usual case and the most demanding.
INSTANCES = {
    "finish_images": ["true", "false"],
    "fill_lumpy": ["fastobs::Tile<64, 64, 1, 256>, true", "fastobs::Tile<5001, 3, 2, 256>, false"],
    "summarize": [ALIGNED, INTEGERS, DOUBLES],
    "project": [f"{ALIGNED}, 1, false", f"{INTEGERS}, 8, false", f"{DOUBLES}, 8, true"],
    "back_project": [f"{INTEGERS}, 1", f"{DOUBLES}, 8"],
    "scatter_product": [
        f"{ALIGNED}, 1, 4, 256",
        f"{ALIGNED}, 1, 4, 1024",
        f"{INTEGERS}, 2, 2, 512",
        f"{DOUBLES}, 2, 1, 1024",
    ],
}
KERNEL = re.compile(
    r"(template\s*<[^;{]*>\s*)?__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)\("
)


def kernel_names(path):
    for template, name in KERNEL.findall(path.read_text()):
        endings = [f"<{parameters}>" for parameters in INSTANCES[name]] if template else [""]
        yield from (f"fastobs::{name}{ending}" for ending in endings)


def compile_kernels(code, names, architecture):
    """Return the assembler's report."""
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kern.cu", 0, [], [])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [*OPTIONS, *CUPY_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    return log.decode()


@pytest.mark.parametrize("path", sorted((KERNELS / "cuda").glob("*.cu")), ids=lambda p: p.name)
def test_kernels_compile_for_an_h100_and_fit_its_registers(path):
    names = list(kernel_names(path))
    report = compile_kernels(source_code(path.stem), names, "sm_90")
    assert "warning" not in report
    assert report.count("Compiling entry function") == len(names) > 0
    assert max(map(int, re.findall(r"(\d+) bytes spill stores", report))) <= 64, report
