from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fastobs as fo
from fastobs_cli import options
from fastobs_cli.images import Reader, reader_options
from fastobs_cli.options import INPUT, OUTPUT, WholeNumbers
from fastobs_cli.output import as_text, print_json, print_table

if TYPE_CHECKING:
    from fastobs.scans import Detectability


def _count_or_file(_ctx: Any, _param: Any, text: str | None) -> int | Path | None:
    if text is None or text.lstrip("-").isdecimal():
        return None if text is None else int(text)
    if not Path(text).is_file():
        raise click.BadParameter(f"expected a number or a file, got {text!r}.")
    return Path(text)


def _print(found: "Detectability") -> None:
    from fastobs.scans.results import METHODS

    level = f"{found.level * 100:g}%"
    header = ["ROI", "observer", f"AUC ({level})", f"SNR ({level})", "ROIs", "scans", "method"]
    rows = [[result.roi, result.observer, *result.cells()] for result in found.results]
    print_table([header, *rows])
    click.echo()
    for method in dict.fromkeys(result.method for result in found.results):
        click.echo(f"{method}: {METHODS[method]}")
    if any(result.negative for result in found.results):
        click.echo("*: the bias-corrected SNR² is negative, so the SNR is given as 0")
    if found.takes_images_for_scans:
        click.echo("scans: each image counts as one; if they are slices of fewer, give --scans")
    for name, test in found.absent_places.items():
        click.echo(f"absent places of {as_text(name)}: AUC {test.auc:.2f} at most, p {test.p:.2g}")
    if found.seed is not None:
        click.echo(f"seed: {found.seed}")


@click.command("detect")
@click.option("--absent", type=INPUT, help="Signal-absent images.")
@click.option("--present", type=INPUT, required=True, help="Signal-present images.")
@click.option(
    "--center",
    "centers",
    type=WholeNumbers(),
    multiple=True,
    help="A signal's [slice,]row,column, from 0. Repeatable.",
)
@click.option("--rois", type=INPUT, help="A CSV of places: row, column, diameter, name, ...")
@click.option("--truth", type=INPUT, help="A noise-free image or a mask, to find the inserts in.")
@click.option("--size", type=WholeNumbers(), help="The ROI's side, or one for each axis.")
@click.option("--diameter", type=float, help="The insert's, in pixels. [default: half the side]")
@click.option(
    "--absent-center",
    "absent_centers",
    type=WholeNumbers(),
    multiple=True,
    help="Another place that gives absent ROIs: in --absent, or else in --present. Repeatable.",
)
@click.option(
    "--slices", type=WholeNumbers(), metavar="FIRST,LAST", help="Of each scan. [default: all]"
)
@click.option(
    "--absent-slices",
    type=WholeNumbers(),
    metavar="FIRST,LAST",
    help="Of each scan in --absent, or else in --present. [default: as --slices]",
)
@click.option(
    "--observer",
    "observers",
    multiple=True,
    default=["cho-lg"],
    show_default=True,
    metavar="NAME",
    help="Repeatable; `fastobs list` shows them.",
)
@options.set_option
@click.option("--known-signal", is_flag=True, help="Take the signal from --truth.")
@click.option("--keep-mean", is_flag=True, help="Do not remove each ROI's mean.")
@click.option(
    "--scans",
    metavar="N|FILE",
    callback=_count_or_file,
    help="Images per scan, or a CSV of each image's truth, scan and stratum. "
    "[default: what the files tell, else 1]",
)
@click.option(
    "--splits",
    metavar="N|FILE",
    callback=_count_or_file,
    help="Train and test on N random halves, or on a JSON file's splits, as LCD_CT does.",
)
@click.option("--level", type=float, default=0.95, show_default=True, help="Of the intervals.")
@click.option("-o", "--output", type=OUTPUT, help="Also write the results as CSV.")
@reader_options
@options.seed_option
@options.plot_option("the ROIs on the mean difference image")
@options.force_option
@options.json_option
@options.computes
def command(
    absent: Path | None,
    present: Path,
    centers: tuple[tuple[int, ...], ...],
    rois: Path | None,
    reader: Reader,
    settings: dict[str, Any],
    keep_mean: bool,
    scans: int | Path | None,
    output: Path | None,
    plot: Path | None,
    force: bool,
    as_json: bool,
    **passed_on: Any,
) -> None:
    """Measure AUC and SNR, with intervals, for each ROI and observer.

    The default observer is a CHO with five Laguerre-Gauss channels, whose width follows from the
    insert's or the ROI's size. Without any place, the whole image is the ROI.
    """
    from fastobs.scans import Target, detect
    from fastobs.scans.results import COLUMNS
    from fastobs.scans.source import read_scan_table
    from fastobs.tables import write_table

    options.check_outputs(output, plot=plot, force=force)
    if centers and rois:
        raise click.UsageError("Give either --center or --rois.")
    with_signal, without = reader.open(present, 1), None
    if absent and (not absent.samefile(present) or reader.tells_classes_apart):
        without = reader.open(absent, 0)
    labels, strata = (
        read_scan_table(scans, both=without is not None)
        if isinstance(scans, Path)
        else (scans, None)
    )
    found = detect(
        without,
        with_signal,
        [Target(center) for center in centers] or rois,
        options=settings,
        remove_mean=not keep_mean,
        scans=labels,
        strata=strata,
        **passed_on,
    )
    if output:
        write_table(output, COLUMNS, [result.row() for result in found.results], force=force)
    if plot:
        from fastobs.scans.figures import roi_figure

        fo.figures.save_figure(roi_figure(found), plot, force=force)
    for note in found.notes:
        click.echo(f"fastobs: note: {as_text(note)}", err=True)
    if as_json:
        print_json(found.summary())
    else:
        _print(found)
