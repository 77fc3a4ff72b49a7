import os
import sys
import textwrap
import time

import pytest

from fastobs.observers.factory import observer_class
from fastobs.registry import CHANNELS

# The package's channel set stalls or fails on request, by files in the folder that it is given.
_MODULE = '''
    import os
    import time
    from pathlib import Path

    import fastobs as fo


    class Powers(fo.ChannelSet):
        """Odd powers of the mean difference."""

        n_channels: int = 2
        switches: str = "."

        def build(self, training):
            switches, pairs = Path(self.switches), len(training.absent)
            if (switches / f"fail-{pairs}").exists():
                raise RuntimeError("<broken>")
            if (switches / f"stall-{pairs}").exists():
                (switches / f"stall-{pairs}").rename(switches / "stalled")
                (switches / "stalled").write_text(str(os.getpid()))
                time.sleep(60)
            return [training.difference ** (2 * k + 1) for k in range(self.n_channels)]
'''


@pytest.fixture
def outside_package(tmp_path, monkeypatch):
    """A package as pip installs it, with the entry point `powers`. Returns its module's file."""
    site = tmp_path / "site"
    (info := site / "powers-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: powers\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[fastobs.channels]\npowers = study_powers:Powers\n")
    (site / "study_powers.py").write_text(textwrap.dedent(_MODULE))
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    vars(CHANNELS).pop("_installed", None)
    yield site / "study_powers.py"
    vars(CHANNELS).pop("_installed", None)
    sys.modules.pop("study_powers", None)
    observer_class.cache_clear()


@pytest.fixture
def study_file(tmp_path, outside_package):
    """Twelve cells, with no seed."""
    (tmp_path / "study.toml").write_text(
        f"""
        tasks = {{ base = "lumpy-ske", shape = [12, 12] }}
        observers = ["cho-pls", {{ name = "cho-powers", switches = '{tmp_path}' }}]
        train_pairs = [20, 40, 80]
        test_pairs = 100
        repeats = 2
        fit = "none"
        show = []
        """
    )
    return tmp_path / "study.toml"


@pytest.fixture
def stalled_process(tmp_path):
    """Makes one cell of 40 pairs stall. Call it to wait for that, and get the process's id."""
    (tmp_path / "stall-40").touch()

    def wait():
        deadline, marker = time.monotonic() + 120, tmp_path / "stalled"
        while not (marker.exists() and marker.read_text()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return int(marker.read_text())

    return wait
