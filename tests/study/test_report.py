"""The page is self-contained, keeps text as text, and draws the right numbers."""

import csv
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure

from fastobs.report.page import Page
from fastobs.report.study import run_study
from fastobs.report.study_charts import study_charts

ODD = '=<script>$\\oops$ "/../x'
TASK = {"base": "lumpy-ske", "shape": [8, 8]}


class Tags(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_every_picture_with_awkward_names(tmp_path):
    study = {
        "title": ODD,
        "tasks": {**TASK, "name": ODD},
        "observers": [{"name": "cho-pls", "n_channels": 2, "label": ODD}, "ho-exact"],
        "train_pairs": 20,
        "test_pairs": 20,
        "repeats": 1,
        "references": {ODD: 0.6},
        "views": [{"name": "r", "n_channels": 5}],
        "show": ["samples", "parts", "auc", "roc", "channels", "reconstructions"],
    }
    page = Tags(run_study(study, tmp_path).report)
    assert ODD in page.text
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 7
    assert all(source.startswith("data:image/png") for source in sources)
    assert (
        len(list(tmp_path.glob("figures/*.pdf"))) == len(list(tmp_path.glob("figures/*.png"))) == 7
    )
    with (tmp_path / "results.csv").open() as file:
        assert list(csv.reader(file))[1][:2] == ["'" + ODD] * 2


def test_a_chart_shows_the_summary_and_the_bound(tmp_path):
    study = {
        "tasks": TASK,
        "sweep": {"noise.sd": [5, 20]},
        "observers": [{"name": "cho-pls", "grid": {"n_channels": [2, 8]}}, "ho-exact"],
        "train_pairs": 30,
        "test_pairs": 0,
        "x": "compression",
        "show": [],
    }
    result = run_study(study, tmp_path)
    [figure] = study_charts(result, result.plan.grids[0], "auc")
    two, eight, exact = result.summary[3:]
    axes = figure.axes[1]
    assert axes.get_title() == "lumpy-ske (noise.sd=20), 30 training pairs"
    curve = axes.containers[0].lines[0].get_xydata()
    np.testing.assert_allclose(curve, [[8, eight["auc"]], [32, two["auc"]]])
    levels = {line.get_label(): line.get_ydata()[0] for line in axes.lines}
    assert levels["ho-exact"] == pytest.approx(exact["auc"])
    assert levels["exact Hotelling"] == pytest.approx(exact["auc"])


def test_a_new_page_removes_only_its_own_old_figures(tmp_path):
    for names in (["a", "A", "b"], ["a"]):
        page = Page("title", tmp_path)
        for name in names:
            page.figure(name, Figure(figsize=(1, 1)))
        (tmp_path / "figures" / "mine.png").touch()
        page.save()
        assert len(list(tmp_path.glob("figures/*"))) == 2 * len(names) + 1
