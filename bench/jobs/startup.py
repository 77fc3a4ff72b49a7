"""How soon the command answers."""

import subprocess
import sys

from commands import run_command
from harness import Baseline, compare


def rows():
    yield compare(
        "`fastobs --help`",
        lambda: run_command("--help"),
        strong=Baseline(
            "`import numpy`", lambda: subprocess.run([sys.executable, "-c", "import numpy"])
        ),
        target=0.5,
    )
