"""Run the benchmarks and print a Markdown table: python bench/run.py [JOB ...]

A job is a module in bench/jobs with a generator `rows()` of harness.Row.
"""

import argparse
import importlib
import os
from pathlib import Path

# These pin OpenBLAS to an older processor, which would slow the baselines.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

JOBS = sorted(path.stem for path in Path(__file__).with_name("jobs").glob("[a-z]*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    names = parser.parse_args().jobs or JOBS

    from fastobs import compute
    from harness import HEADER, format_row

    print(f"{compute.thread_count()} threads, {compute.instruction_set()}\n\n{HEADER}")
    for name in names:
        for row in importlib.import_module(f"jobs.{name}").rows():
            print(format_row(row), flush=True)


if __name__ == "__main__":
    main()
