"""The main calls against plain NumPy, at sizes, types and strides that nothing was tuned to."""

import numpy as np

import fastobs as fo
from harness import Baseline, compare
from jobs.pls import plain_pls

LAYOUTS = {
    "float32": lambda images: images,
    "float64": lambda images: images.astype(np.float64),
    "int16": lambda images: images.astype(np.int16),
    "strided": lambda images: np.repeat(images, 2, axis=-1)[..., ::2],
}
CASES = [
    ((29, 29), 20, "int16"),
    ((29, 29), 2_000, "float64"),
    ((29, 29), 200_000, "float32"),
    ((109, 109), 200, "strided"),
    ((109, 109), 2_000, "float32"),
    ((100, 150), 1_000, "int16"),
    ((256, 256), 20, "float32"),
    ((256, 256), 400, "float64"),
    ((7, 15, 17), 6_000, "strided"),
]


def flat(images):
    return images.reshape(len(images), -1)


def plain_synthesis(shape, count):
    random, out = np.random.default_rng(), np.empty((count, *shape), np.float32)
    for image in out:
        image[...] = random.normal(0, 20, shape)
        for centre in random.uniform(0, shape, (random.poisson(5), len(shape))):
            lump = 40.0
            for side, place in zip(shape, centre, strict=True):
                lump = np.multiply.outer(lump, np.exp(-((np.arange(side) - place) ** 2) / 98.5))
            image += lump
    return out


def plain_hotelling(absent, present):
    difference = present.mean(axis=0, dtype=float) - absent.mean(axis=0, dtype=float)
    if 2 * len(absent) - 2 >= len(difference):
        return np.linalg.solve(np.cov(absent.T) + np.cov(present.T), difference)
    centred = np.concatenate([rows - rows.mean(axis=0, dtype=float) for rows in (absent, present)])
    inverse = np.linalg.pinv(centred @ centred.T, 1e-12, hermitian=True)
    return inverse @ (inverse @ (centred @ difference)) @ centred


def plain_cho(absent, present):
    channels = flat(fo.laguerre_gauss(absent.shape[1:], 5, 8.0)).astype(np.result_type(absent, "f"))
    return plain_hotelling(flat(absent) @ channels.T, flat(present) @ channels.T) @ channels


def same_direction(ours, theirs):
    ours, theirs = np.ravel(getattr(ours, "template", ours)), np.ravel(theirs).astype(float)
    assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.999
    return ""


def case_rows(shape, count, layout):
    task = fo.load_task("lumpy-ske", {"shape": shape, "signal.sd": 2})
    absent, present = pair = tuple(map(LAYOUTS[layout], task.sample(count // 2, seed=1)))
    both, labels = flat(np.concatenate(pair)), np.repeat([0.0, 1.0], count // 2)
    matched = fo.make_observer("npw").fit(*pair)
    template = matched.template.ravel().astype(np.result_type(absent, "f"))

    def fit(name, **options):
        return lambda: fo.make_observer(name, **options).fit(*pair)

    calls = {
        "scores": (lambda: matched.scores(absent), lambda: flat(absent) @ template),
        "`npw`": (fit("npw"), lambda: present.mean(axis=0) - absent.mean(axis=0)),
        "`cho-lg`": (fit("cho-lg", n_channels=5, width=8), lambda: plain_cho(*pair)),
        "`cho-pls`": (fit("cho-pls", n_channels=3), lambda: plain_pls(both, labels, 3)),
        "`ho`": (fit("ho"), lambda: plain_hotelling(flat(absent), flat(present))),
    }
    if task.pixels < 5000:
        calls["covariance"] = (lambda: fo.covariance(absent), lambda: np.cov(flat(absent).T))
    case = f"{count:,} of {' x '.join(map(str, shape))}, {layout}"
    for call, (ours, plain) in calls.items():
        yield compare(
            f"{call}, {case}", ours, plain=Baseline("", plain), check=same_direction, budget=0.1
        )
    part = min(count, 500)
    loop = Baseline("loop", lambda: plain_synthesis(shape, part), count / part)
    yield compare(
        f"synthesis, {case.rpartition(',')[0]}",
        lambda: task.sample(count // 2),
        plain=loop,
        budget=0.1,
    )


def rows():
    for case in CASES:
        yield from case_rows(*case)
