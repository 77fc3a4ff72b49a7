"""The main job on a GPU with 40 GB or more, beside torch and CuPy on the same card."""

import sys
from functools import partial

import numpy as np
import torch

import fastobs as fo
from harness import Baseline, Row, best_time, compare
from jobs.synthesis import torch_lumpy

DEVICE = "cuda"


def waited(run):
    """The same call, returning only once the GPU has finished."""

    def timed():
        result = run()
        torch.cuda.synchronize()
        return result

    timed()  # compiles the kernels and fills the memory pools
    return timed


def on_gpu(job, ours, name, theirs, **options):
    return compare(job, waited(ours), strong=Baseline(name, waited(theirs)), **options)


def tensors(arrays):
    return [torch.from_dlpack(images).flatten(1) for images in arrays]


def write_bandwidth(size):
    target = torch.empty(size // 4, device=DEVICE)
    seconds, _ = best_time(waited(lambda: target.fill_(1)))
    return seconds, size * 1e-9 / seconds


def synthesis(pairs, chunk):
    task, size = fo.load_task("lumpy-ske"), 2 * pairs * 4096 * 4

    def same_statistics(ours, theirs):
        for statistic in (torch.mean, torch.std):
            assert abs(statistic(tensors(ours)[1]) / statistic(theirs[1]) - 1) < 3 / pairs**0.5
        return ""

    row = on_gpu(
        f"GPU: {2 * pairs:,} `lumpy-ske` images",
        lambda: task.sample(pairs, seed=1, device="cuda"),
        f"torch, chunks of {chunk:,}",
        lambda: torch_lumpy(pairs, DEVICE, chunk),
        target=5,
        check=same_statistics,
        work=(size * 1e-9, "GB"),
    )
    seconds, rate = write_bandwidth(size)
    note = f"{row.note}, {seconds / row.seconds:.0%} of `fill_` ({rate:,.0f} GB/s; target 50%)"
    yield Row(**vars(row) | {"note": note})


def covariance(task, count):
    import cupy

    images = task.sample(count, seed=1, device="cuda")[0].reshape(count, -1) - 31768
    (tensor,) = tensors([images])
    exact = torch.cov(tensor.double().T)

    def same_matrix(*matrices):
        ours, theirs = ((torch.from_dlpack(m) - exact).abs().max() / exact.max() for m in matrices)
        assert ours < 1e-5
        return f"error {ours:.0e} of the largest entry, the baseline's {theirs:.0e}"

    for name, baseline in (
        ("`cupy.cov`", lambda: cupy.cov(images, rowvar=False)),
        ("`torch.cov`, float32", lambda: torch.cov(tensor.T)),
    ):
        job, ours = f"GPU: covariance, {count:,} x {task.pixels:,}", partial(fo.covariance, images)
        work = count * task.pixels**2 * 1e-12, "TFLOP"
        yield on_gpu(job, ours, name, baseline, target=2, check=same_matrix, work=work)


def torch_hotelling(absent, present):
    total = (torch.cov(absent.T) + torch.cov(present.T)).double() / 2
    difference = (present.mean(0) - absent.mean(0)).double()
    return torch.cholesky_solve(difference[:, None], torch.linalg.cholesky(total))[:, 0]


def torch_pls(absent, present, steps):
    """The Krylov basis of the covariance, then the Hotelling template in it. Nothing waits."""
    images = absent.new_empty(2, *absent.shape)
    means = [part.mean(0) for part in (absent, present)]
    for part, mean, out in zip((absent, present), means, images, strict=True):
        torch.sub(part, mean, out=out)
    images = images.flatten(0, 1)
    vector = difference = (means[1] - means[0]).double()
    basis, products = difference.new_zeros(2, steps, len(difference))
    for step in range(steps):
        for _ in range(2):
            vector = vector - (basis @ vector) @ basis
        basis[step] = vector / vector.norm()
        products[step] = (images @ basis[step].to(images.dtype)) @ images
        vector = products[step]
    weights = torch.linalg.solve(products @ basis.T / (len(images) - 2), basis @ difference)
    return weights @ basis


def learning(task, pairs, name, options, baseline_name, baseline):
    train = task.sample(pairs, seed=1, device="cuda")
    exact = baseline(*(images.double() for images in tensors(train))).cpu().numpy()

    def same_template(observer, template):
        ours, theirs = (
            np.linalg.norm(found - exact) / np.linalg.norm(exact)
            for found in (observer.template.ravel(), template.cpu().numpy())
        )
        assert ours < 1e-3
        return f"template within {ours:.0e}, the baseline's {theirs:.0e}"

    yield on_gpu(
        f"GPU: `{name}`, {pairs:,} pairs of {task.shape[0]} x {task.shape[1]}",
        lambda: fo.make_observer(name, **options).fit(*train),
        baseline_name,
        partial(baseline, *tensors(train)),
        target=2,
        check=same_template,
    )


def hotelling(task, pairs):
    return learning(task, pairs, "ho", {}, "`torch.cov`, Cholesky", torch_hotelling)


def pls(task, pairs, count=20):
    baseline = partial(torch_pls, steps=count)
    return learning(task, pairs, "cho-pls", {"n_channels": count}, "Krylov in torch", baseline)


def rows():
    try:
        fo.load_task("lumpy-ske").sample(1, device="cuda")
    except fo.InputError as error:
        print(f"skipped the GPU rows: {error}", file=sys.stderr)
        return
    import cupy

    torch.set_float32_matmul_precision("highest")  # no TF32
    print(f"GPU: {torch.cuda.get_device_name()}, CuPy {cupy.__version__}", file=sys.stderr)
    task, large = fo.load_task("lumpy-ske"), fo.load_task("lumpy-ske", {"shape": [128, 128]})
    # The first size of each is the CPU's; the second is enough to keep the card busy.
    for job in (
        synthesis(10_000, chunk=250),
        synthesis(200_000, chunk=50_000),
        covariance(task, 10_000),
        covariance(task, 100_000),
        hotelling(task, 30_000),
        hotelling(large, 30_000),
        pls(task, 5_000),
        pls(task, 100_000),
    ):
        yield from job
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()
