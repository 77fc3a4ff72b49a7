"""Every preset task and every observer, through Python and through the command."""

import tempfile
import time
from pathlib import Path

import fastobs as fo
from commands import run_command
from fastobs.observers.factory import observer_names, observer_options
from fastobs.registry import OBSERVERS
from fastobs.tasks.loading import task_names
from harness import Row, best_time, format_seconds

OWN_PARTS = {"cho", "network"}  # these need the user's channels or module
DEEP = {"vgg16", "resnet50", "densenet121"}
TEXTURE_OBSERVERS = {"ideal", "cqo", "scnn", "mcnn", *DEEP}


def both_ways(job, call, commands, folder):
    start = time.perf_counter()
    for arguments in commands:
        run_command(*arguments, "--force", folder=folder)
    note = f"command line: {format_seconds(time.perf_counter() - start)}"
    return Row(job, best_time(call, 0.2)[0], note=note)


def task_row(name, folder):
    task, command = fo.load_task(name), ("simulate", name, "--pairs", 500, "-o", "set.h5")
    return both_ways(f"`{name}`, 500 pairs", lambda: task.sample(500), [command], folder)


def observer_row(name, folder):
    takes, pairs = observer_options(name), 20 if name in DEEP else 500
    task = "texture-easy" if name in TEXTURE_OBSERVERS else "lumpy-ske"
    options = {"epochs": 1} if "epochs" in takes and name != "cho-ae" else {}
    if name in ("ideal", "cqo") or ("task" in takes and takes["task"].is_required()):
        options["task"] = task
    paths = Path(folder, "train.h5"), Path(folder, "test.h5")
    for seed, path in enumerate(paths):
        fo.save_dataset(path, *fo.simulate(task, pairs, seed), force=True)

    def call():
        observer = fo.make_observer(name, **options).fit(*fo.load_dataset(paths[0]))
        return fo.evaluate(observer, *fo.load_dataset(paths[1]))

    settings = [f"--set={key}={value}" for key, value in options.items()]
    commands = [("train", name, paths[0], *settings, "-o", "m.h5"), ("evaluate", "m.h5", paths[1])]
    epochs = ", one epoch" if "epochs" in options else ""
    return both_ways(f"`{name}`: train and evaluate, {pairs} pairs{epochs}", call, commands, folder)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for name in task_names():
            yield task_row(name, folder)
        for name in observer_names():
            if name not in OWN_PARTS and name in OBSERVERS:
                yield observer_row(name, folder)
