from pathlib import Path
from typing import Any

import click

import fastobs as fo
from fastobs.images.roi import roi_in
from fastobs.observers.factory import observer_options
from fastobs.readers import read_array
from fastobs_cli import options
from fastobs_cli.images import ImageSource, reads_images
from fastobs_cli.output import print_result


def _known_signal(signal: str, task: fo.Task | None, present: fo.ImageSet) -> Any:
    if signal != "task":
        image = read_array(signal)
    elif task:
        image = task.mean_signal()
    else:
        raise fo.InputError("--signal task needs simulated images or --task; or give a file")
    return image[roi_in(image.shape, present, "the signal").slices]


@click.command("train")
@click.argument("name", metavar="OBSERVER")
@reads_images
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="The model to write.")
@options.set_option
@click.option("--validation", type=options.INPUT, help="A data set to choose open options on.")
@click.option("--signal", metavar="FILE|task", help="A known signal: an image, or the task's own.")
@click.option("--task", "task_name", help="The task, for observers that know it. [default: DATA's]")
@options.seed_option
@options.plot_option("the channels and the template")
@options.force_option
@options.json_option
@options.computes
def command(
    name: str,
    source: ImageSource,
    output: Path,
    settings: dict[str, Any],
    validation: Path | None,
    signal: str | None,
    task_name: str | None,
    seed: int | None,
    plot: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Fit OBSERVER to the data set DATA, or to --absent and --present, and save it."""
    options.check_outputs(output, plot=plot, force=force)
    takes = observer_options(name)
    task = fo.load_task(task_name) if task_name else None
    pair = source.open() if source.data or source.absent or source.present else None
    origin = pair[1].origin if pair else None
    if task is None and origin:
        task = origin.task
    # An observer that can do without the task is told it only on request.
    if "task" in takes and task and (task_name or takes["task"].is_required()):
        settings = {"task": task, **settings}
    observer = fo.make_observer(name, **settings)
    if plot and not any(hasattr(type(observer), drawn) for drawn in ("template", "channels")):
        raise fo.InputError(f"{name} has no template or channels to draw; leave out --plot")
    if (signal or validation) and not observer.needs_training:
        raise fo.InputError(f"{name} learns nothing here; leave out --signal and --validation")
    if not pair and task and (source.center or source.size) and not observer.needs_training:
        # These only carry the ROI to the observer.
        absent, present = (fo.crop(own, source.center, source.size) for own in fo.simulate(task, 2))
        pair = absent, present
    if pair or observer.needs_training or source.center or source.size:
        absent, present = pair or source.open()
        observer.fit(
            absent,
            present,
            validation=source.open_dataset(validation) if validation else None,
            signal=_known_signal(signal, task, present) if signal else None,
            seed=seed,
        )
    observer.save(output, force=force)
    if plot:
        fo.figures.save_figure(fo.figures.observer_images(observer), plot, force=force)
    roi = observer.fitted.roi
    result = {"observer": name, **observer.details, "roi": roi and vars(roi)}
    print_result({**result, "output": str(output)}, as_json=as_json)
