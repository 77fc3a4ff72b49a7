from collections.abc import Sequence

from fastobs.arrays import Array

def run_chains(
    profiles: Sequence[Array],
    mean_count: float,
    stride: float,
    powers: Array,
    signals: Array,
    images: Array,
    offsets: Array,
    keys: Array,
    lengths: tuple[int, int, int],
    seed: int,
    out: Array,
    threads: int,
    /,
) -> None: ...
