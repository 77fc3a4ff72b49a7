"""The only place that knows the CPU from the GPU."""

from fastobs.compute.backend import Backend
from fastobs.compute.context import (
    active_backend,
    instruction_set,
    instruction_sets,
    serial_blas,
    set_instruction_set,
    thread_count,
    using,
)
from fastobs.compute.draws import Draws, Finish

__all__ = [
    "Backend",
    "Draws",
    "Finish",
    "active_backend",
    "instruction_set",
    "instruction_sets",
    "serial_blas",
    "set_instruction_set",
    "thread_count",
    "using",
]
