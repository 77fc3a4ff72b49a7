"""The examples in the README and the docs run as printed, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"-?\d+\.\d+")
# A Python block and the output shown after it, or a shell session whose commands start with $.
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```)?"
    r"|^```console\n(?P<session>.*?)^```",
    re.DOTALL | re.MULTILINE,
)


def assert_same_output(printed, shown):
    """Other processors round differently, so numbers may differ in their last digits."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
    ours, theirs = ([float(n) for n in NUMBER.findall(text)] for text in (printed, shown))
    assert ours == pytest.approx(theirs, rel=2e-3, abs=2e-3)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples(page, cli, capfd):
    names = {"__name__": "example"}
    for example in EXAMPLE.finditer(page.read_text("utf-8")):
        if example["code"]:
            exec(compile(example["code"], page.name, "exec"), names)
            printed = capfd.readouterr().out
            if example["shown"]:
                assert_same_output(printed, example["shown"])
        for step in re.split(r"^\$ ", example["session"] or "", flags=re.MULTILINE)[1:]:
            command, _, shown = step.replace("\\\n", " ").partition("\n")
            program, *arguments = shlex.split(command, comments=True)
            assert program == "fastobs"
            printed = cli.ok(*arguments)
            if shown:
                assert_same_output(printed, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_has_every_public_name():
    import fastobs

    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in fastobs.__all__ if not re.search(rf"`{name}\b", reference)] == []
