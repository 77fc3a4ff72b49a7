import dataclasses
from pathlib import Path

import click

import fastobs as fo
from fastobs_cli import options
from fastobs_cli.images import ImageSource, reads_images
from fastobs_cli.output import print_result


@click.command("evaluate")
@click.argument("model", type=options.INPUT)
@reads_images
@click.option("--task", help="The task that made the images, for efficiency. [default: DATA's]")
@click.option("--fit", type=click.Choice(["binormal", "proper"]), help="Also fit an ROC model.")
@click.option("--level", type=float, default=0.95, show_default=True, help="Of the interval.")
@click.option("--scores", type=options.OUTPUT, help="Save the scores, as `fastobs roc` reads them.")
@options.plot_option("the ROC curve")
@options.force_option
@options.json_option
@options.computes
def command(
    model: Path,
    source: ImageSource,
    task: str | None,
    fit: str | None,
    level: float,
    scores: Path | None,
    plot: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Measure MODEL on the data set DATA, or on --absent and --present.

    The model's ROI is used unless another is given. Images seen in training are refused.
    """
    options.check_outputs(scores, plot=plot, force=force)
    observer = fo.load_observer(model)
    if source.center and not source.size:
        source = dataclasses.replace(source, size=observer.fitted.image_shape)
    absent, present = source.open()
    trained, cut = observer.fitted.roi, present.roi
    if source.size and not source.center and trained and cut and cut.center != trained.center:
        raise fo.InputError(
            f"--size alone cuts an ROI at {cut.center}, and the model's is at {trained.center}; "
            "leave out --size, or give --center too"
        )
    result = fo.evaluate(observer, absent, present, task=task, level=level, fit=fit)
    pair = result.absent_scores, result.present_scores
    if scores:
        fo.roc.write_scores(scores, *pair, clusters=result.clusters, force=force)
    if plot:
        fo.figures.save_figure(fo.figures.roc_curves({observer.name: pair}), plot, force=force)
    printed = {name: getattr(result, name) for name in ("auc", "se", "ci", "snr", "efficiency")}
    printed |= {"level": level, "observer": observer.name, "test_images": list(map(len, pair))}
    print_result({**printed, "fit": result.fit and dataclasses.asdict(result.fit)}, as_json=as_json)
