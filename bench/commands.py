"""Run the fastobs command as a user would."""

import subprocess
import sys
import time

import psutil

COMMAND = [sys.executable, "-m", "fastobs_cli"]


def run_command(*arguments, folder=None):
    subprocess.run([*COMMAND, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def time_and_peak_memory(command, folder=None):
    """Seconds, and the most megabytes resident at once, leaving out pages mapped from files."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                memory = process.memory_info()
            except psutil.Error:  # it has just ended
                break
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.005)
        assert process.wait() == 0
    return time.perf_counter() - start, peak / 1e6
