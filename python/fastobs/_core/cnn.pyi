from fastobs.arrays import Array

BAND_ROWS: int
DENSE_RANGE: int

def lanes() -> int: ...
def patch_moments(images: Array, sums: Array, threads: int, /) -> None: ...
def first_forward(
    images: Array,
    filters: Array,
    slope: float,
    dropout: float,
    keys: Array,
    result: Array,
    threads: int,
    /,
) -> None: ...
def first_backward(
    images: Array,
    filters: Array,
    slope: float,
    dropout: float,
    keys: Array,
    gradient: Array,
    sums: Array,
    threads: int,
    /,
) -> None: ...
def convolve(
    values: Array, weights: Array, count: int, result: Array, sums: Array, threads: int, /
) -> None: ...
def convolve_backward(
    values: Array,
    flipped: Array,
    count: int,
    result: Array,
    gradient: Array,
    sums_gradient: Array,
    sums: Array,
    threads: int,
    /,
) -> None: ...
def pool(values: Array, affine: Array, slope: float, result: Array, threads: int, /) -> None: ...
def pool_backward(
    values: Array,
    affine: Array,
    slope: float,
    gradient: Array,
    in_gradient: Array,
    sums: Array,
    threads: int,
    /,
) -> None: ...
def dense(values: Array, weights: Array, count: int, sums: Array, threads: int, /) -> None: ...
def dense_backward(
    values: Array,
    weights: Array,
    by_image: Array,
    by_unit: Array,
    mean: Array,
    square: Array,
    adam: tuple[float, float, float, float, float],
    threads: int,
    /,
) -> None: ...
