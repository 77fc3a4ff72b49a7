import json
from pathlib import Path
from typing import NamedTuple

import pytest

from fastobs import compute
from fastobs_cli.main import run

try:
    from hypothesis import HealthCheck, settings
except ImportError:  # the GPU tests run without it
    pass
else:
    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        max_examples=40,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of outside data and outside programs' answers."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the reference data, ../shared/reference, is not beside the checkout")
    return folder


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


class Cli:
    """Runs the fastobs command in this process, in a temporary folder."""

    def __init__(self, capture):
        self.capture = capture

    def __call__(self, *arguments):
        code = 0
        try:
            run([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *self.capture.readouterr())

    def ok(self, *arguments):
        outcome = self(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome.out

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json"))

    def error(self, *arguments):
        """Return the message of a command that must fail with one line and exit code 2."""
        outcome = self(*arguments)
        assert (outcome.code, outcome.out) == (2, "")
        assert outcome.err.count("\n") == 1, outcome.err
        return outcome.err


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(capfd)


@pytest.fixture(
    params=[pytest.param(n, marks=pytest.mark.core) for n in compute.instruction_sets()]
)
def isa(request):
    """Runs a test on each build of the core that this processor has."""
    usual = compute.instruction_set()
    compute.set_instruction_set(request.param)
    yield request.param
    compute.set_instruction_set(usual)
