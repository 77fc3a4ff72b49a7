from fastobs.arrays import Array, Shape

_Draws = tuple[int, int, int, int]
_Finish = tuple[tuple[Array, Array] | None, _Draws, float]

def fill_words(out: Array, draws: _Draws, threads: int, /) -> None: ...
def finish_images(out: Array, keep: bool, finish: _Finish, threads: int, /) -> None: ...
def fill_lumpy(
    out: Array,
    shape: Shape,
    thresholds: Array,
    amplitude: float,
    steepness: float,
    draws: _Draws,
    finish: _Finish,
    threads: int,
    /,
) -> None: ...
