import csv
from pathlib import Path

import numpy as np
import pytest

import fastobs as fo
from fastobs.scans.doses import measure_study
from fastobs.scans.layouts import is_scan_study, load_scan_study
from scans.phantoms import disc, noise, pair, signal

HOSTILE = "=1+1<script>$\\bad$"


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_manifest(folder, *, shared=0.0, doses=(25, 100), scans=300, name="better"):
    """`name` equals FBP at half its dose, and has this share of its noise."""
    random, lines = np.random.default_rng(0), ["path,truth,reconstruction,dose"]
    for dose in doses:
        for truth in (0, 1):
            plain = noise(random, scans)
            other = shared**0.5 * plain + (1 - shared) ** 0.5 * noise(random, scans)
            for recon, images, gain in ((name, other, 2), ("FBP", plain, 1)):
                file = f"{len(lines)}.npy"
                np.save(folder / file, images + truth * signal(2 * (gain * dose / 100) ** 0.5))
                lines.append(f"{file},{truth},{recon},{dose}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


def measure(source):
    return measure_study(load_scan_study(source), seed=1)


def test_the_reference_folder_becomes_a_report(reference, cli):
    cli.ok("study", "run", reference / "lcd_ct", "-o", "out")
    assert len(rows("out/summary.csv")) == 2 * 2 * 4
    assert {row["paired"] for row in rows("out/comparisons.csv")} == {"False"}
    assert {row["reference"] for row in rows("out/dose_savings.csv")} == {"fbp"}
    assert "DL_denoised − fbp" in Path("out/report.html").read_text(encoding="utf-8")


def test_the_saving_is_found_and_shared_noise_narrows_the_comparison(tmp_path):
    widths = []
    for shared in (0, 0.9):
        found = measure(write_manifest(tmp_path, shared=shared))
        ((name, reference, saving),) = found.savings
        assert (name, reference.reconstruction, reference.dose) == ("better", "FBP", 100)
        assert 0.2 < saving.ci[0] < 0.5 < saving.ci[1] < 0.7
        gap = found.comparisons[-1].difference
        assert (gap.paired, gap.verdict) == (bool(shared), "higher")
        widths.append(gap.ci[1] - gap.ci[0])
    assert widths[1] < 0.5 * widths[0]


def test_named_scans_are_paired_in_any_order(tmp_path):
    lines = {"a": [], "b": []}
    random = np.random.default_rng(1)
    for truth, images in zip(("absent", "present"), pair(8, slices=3, shared=0.3), strict=True):
        for scan, slices in enumerate(np.split(images, 8)):
            for recon, rows_of in lines.items():
                np.save(tmp_path / f"{recon}{truth}{scan}", slices + 0.1 * noise(random, 3))
                rows_of.append(f"{recon}{truth}{scan}.npy,{truth},{recon},1,{truth}{scan}")
    gaps = []
    for step in (1, -1):
        text = ["path,truth,reconstruction,dose,scan", *lines["a"], *lines["b"][::step]]
        (tmp_path / "m.csv").write_text("\n".join(text))
        found = measure(tmp_path / "m.csv")
        gaps.append(found.comparisons[0].difference)
    assert (found.points[0].result.scans, found.savings, gaps[0].paired) == ((8, 8), [], True)
    assert gaps[0].ci == pytest.approx(gaps[1].ci)
    # Unnamed, each row is a scan, and the noise shows which belong together.
    unnamed = ["path,truth,reconstruction,dose,note", *lines["a"], *lines["b"]]
    (tmp_path / "m.csv").write_text("\n".join(unnamed))
    assert measure(tmp_path / "m.csv").comparisons[0].difference.ci == pytest.approx(gaps[0].ci)
    assert gaps[0].ci[1] - gaps[0].ci[0] < 0.5


def test_names_stay_text_and_other_results_are_kept(cli, tmp_path):
    write_manifest(tmp_path, scans=12, name=HOSTILE)
    Path("s.toml").write_text('title = "<b>"\n[scans]\nmanifest = "manifest.csv"\nsplits = 3')
    cli.ok("study", "run", "s.toml", "-o", "out")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert ("<script>" in page, "<b>" in page, "&lt;script&gt;" in page) == (False, False, True)
    results = rows("out/results.csv")
    assert list(results[0])[:6] == ["task", "observer", "train_pairs", "repeat", "auc", "se"]
    assert (len(results), results[-1]["reconstruction"]) == (4 * 3, f"'{HOSTILE}")
    assert "--force" in cli.error("study", "run", "manifest.csv", "-o", "out")
    write_manifest(tmp_path, scans=14, name=HOSTILE)
    assert "--force" in cli.error("study", "run", "s.toml", "-o", "out")
    assert rows("out/results.csv") == results


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a.npy,0,1\nnone.npy,1,1", "row 3: .* does not exist"),
        ("a.npy,0,1\na.npy,1,1", "row 2 too"),
        ("a.npy,0,0\nb.npy,1,0", "above 0"),
        ("a.npy,0,1\nb.npy,1,2", "dose 1: there are no signal-present"),
        ("a.npy,0,1\nwide.npy,1,1", "match them"),
        ("wide.npy,1,1", "where the signals lie"),
    ],
)
def test_a_wrong_manifest(tmp_path, lines, message):
    for name, images in zip(("a", "b", "wide"), (*pair(8), np.ones((8, 130, 200))), strict=True):
        np.save(tmp_path / name, images)
    (tmp_path / "m.csv").write_text(f"recon,path,truth,dose\n{lines}".replace("\n", "\nFBP,"))
    with pytest.raises(fo.InputError, match=message):
        measure(tmp_path / "m.csv")


def test_ground_truths_must_agree(tmp_path):
    for name, row in (("a", 10), ("b", 12)):
        (tmp_path / name / "dose_100").mkdir(parents=True)
        np.save(tmp_path / name / "ground_truth", disc((30, 30), (row, 10), 5))
    assert load_scan_study(tmp_path / "b").truth.parent.name == "b"
    with pytest.raises(fo.InputError, match="differ in their inserts"):
        load_scan_study(tmp_path)


def test_what_counts_as_a_study_of_scans(tmp_path):
    examples = Path(__file__).parents[2] / "examples"
    assert not any(map(is_scan_study, ["quick", tmp_path, examples / "victre.toml", {}]))
    (tmp_path / "fbp" / "dose_050").mkdir(parents=True)
    assert all(map(is_scan_study, [tmp_path, tmp_path / "fbp", examples / "dose-study.toml"]))
    assert load_scan_study(tmp_path).folder == tmp_path.resolve()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("dose_50mGy/signal_present", "more than a dose"),
        ("Dose 10/signal_present", "name one dose"),
        ("dose_020/present", "no folder signal_present"),
    ],
)
def test_no_dose_is_left_out_in_silence(tmp_path, other, message):
    for folder in ("dose_010/signal_present", other):
        (tmp_path / "fbp" / folder).mkdir(parents=True)
    with pytest.raises(fo.InputError, match=message):
        measure(tmp_path)


def test_reading_options_are_asked_for_and_checked_in_the_study_file(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((9, 9, 20)))
    (tmp_path / "m.csv").write_text("path,truth,reconstruction,dose\na.npy,1,FBP,1")
    with pytest.raises(fo.InputError, match="under read in its TOML file"):
        measure(tmp_path / "m.csv")
    (tmp_path / "s.toml").write_text('[scans]\nmanifest = "m.csv"\nread = {axes = "last"}')
    with pytest.raises(fo.InputError, match="did you mean 'axis'"):
        measure(tmp_path / "s.toml")
