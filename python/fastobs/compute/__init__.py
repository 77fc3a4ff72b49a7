"""The only place that knows the CPU from the GPU."""

from fastobs.compute.context import thread_count, using

__all__ = ["thread_count", "using"]
