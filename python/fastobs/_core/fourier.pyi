from fastobs.arrays import Array, Shape

def hartley_pick(
    images: Array, shape: Shape, frequencies: Array, out: Array, threads: int, /
) -> None: ...
def hartley_quadratic(
    images: Array, shape: Shape, form: Array, out: Array, threads: int, /
) -> None: ...
def fill_texture(
    out: Array, shape: Shape, gains: Array, draws: tuple[int, int, int, int], threads: int, /
) -> None: ...
