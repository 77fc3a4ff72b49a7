from pathlib import Path
from typing import Any

import click

import fastobs as fo
from fastobs_cli import options
from fastobs_cli.output import print_result


@click.command("simulate")
@click.argument("task_name", metavar="TASK")
@click.option("--pairs", type=int, required=True, help="Images of each class.")
@options.seed_option
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="The HDF5 file to write.")
@options.set_option
@click.option("--noise-free", is_flag=True, help="Leave out the measurement noise.")
@options.plot_option("sample images")
@options.force_option
@options.json_option
@options.computes
def command(
    task_name: str,
    pairs: int,
    seed: int | None,
    output: Path,
    settings: dict[str, Any],
    noise_free: bool,
    plot: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Write images of TASK, a preset or a TOML file, as /absent and /present."""
    options.check_outputs(output, plot=plot, force=force)
    task = fo.load_task(task_name, settings)
    absent, present = fo.simulate(task, pairs, seed, noise=not noise_free)
    fo.save_dataset(output, absent, present, force=force)
    if plot:
        fo.figures.save_figure(fo.figures.sample_images(absent, present), plot, force=force)
    result = {"task": task.name, "pairs": pairs, "shape": task.shape, "seed": absent.origin.seed}
    print_result({**result, "output": str(output)}, as_json=as_json)
