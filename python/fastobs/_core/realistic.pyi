from fastobs._core.synthesis import _Draws
from fastobs.arrays import Array

def fill_clustered(
    out: Array,
    reach: int,
    clusters: Array,
    blobs: Array,
    sizes: tuple[float, ...],
    draws: _Draws,
    threads: int,
    /,
) -> None: ...
def count_photons(images: Array, dose: float, draws: _Draws, threads: int, /) -> None: ...
