from gpu.fixtures import cupy, real_cupy, standin  # noqa: F401
