"""The time that ho-bayes takes. No other program has the method, so there is no baseline."""

import fastobs as fo
from harness import Row, best_time


def fitted(side, pairs):
    task = fo.load_task("lumpy-ske", {"shape": [side, side]})
    images = task.sample(pairs, seed=1)
    seconds, observer = best_time(lambda: fo.make_observer("ho-bayes").fit(*images))
    note = f"efficiency {task.moments().efficiency(observer.template):.3f}"
    return Row(f"`ho-bayes`, {pairs:,} pairs of {side} x {side}", seconds, note=note)


def rows():
    for side, pairs in ((64, 250), (64, 10_000), (256, 250)):
        yield fitted(side, pairs)
