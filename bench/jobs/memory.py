"""Peak memory, and how time grows with the number of images. It needs 17 GB of temporary disk."""

import sys
import tempfile

from commands import COMMAND, time_and_peak_memory
from harness import Row


def row(job, command, limit, folder=None):
    seconds, peak = time_and_peak_memory(command, folder)
    verdict = "limit" if peak < limit else "missed the limit of"
    return Row(job, seconds, note=f"{peak:,.0f} MB; {verdict} {limit:,.0f}")


def python(code):
    return [sys.executable, "-c", f"import fastobs as fo\n{code}"]


def rows():
    for pairs in (50_000, 500_000):
        with tempfile.TemporaryDirectory() as folder:
            for arguments in [
                f"simulate lumpy-ske --pairs {pairs} --seed 1 -o set.h5",
                "train cho-lg set.h5 --set n_channels=10 -o lg.h5",
                "train ho-exact set.h5 -o exact.h5",
                "evaluate exact.h5 set.h5",
            ]:
                name = " ".join(arguments.split()[: 2 if "train" in arguments else 1])
                yield row(
                    f"`{name}`, {2 * pairs:,} images", [*COMMAND, *arguments.split()], 500, folder
                )
        code = (
            "o = fo.make_observer('cho-lg', n_channels=10, width=12)\n"
            f"o.fit(*fo.simulate('lumpy-ske', {pairs}))\n"
            f"fo.evaluate(o, *fo.simulate('lumpy-ske', {pairs}))"
        )
        yield row(
            f"`cho-lg` on recipes: fit and evaluate {2 * pairs:,} images each", python(code), 500
        )
    for side in (64, 128):
        task = f"fo.load_task('lumpy-ske', {{'shape': [{side}, {side}]}})"
        code = f"fo.covariance(fo.simulate({task}, 2000)[0])"
        yield row(f"covariance at {side} x {side}", python(code), 1.6 * 8e-6 * side**4 + 500)
    for name in ("ho", "cho-pls"):
        task = "fo.load_task('lumpy-ske', {'shape': [256, 256]})"
        code = f"fo.make_observer('{name}').fit(*fo.simulate({task}, 1000))"
        yield row(
            f"`{name}`, 1,000 pairs of 256 x 256 (524 MB; the matrix is 34 GB)", python(code), 1024
        )
