"""The moments of the clustered lumpy background, by quadrature over a blob's place and angle.

Given the number of blobs in each pixel-sized cell, an image's mean is those counts convolved with
the blob's image averaged over a cell. The counts are Poisson about a sum of Gaussian clusters, so
their covariance is a diagonal plus a Kronecker product. A blob's place within its cell adds a term
of short range.
"""

import math
from functools import cached_property

import numpy as np
import scipy.fft
import scipy.special

from fastobs.arrays import Array, Shape
from fastobs.compute import thread_count
from fastobs.tasks.clustered import ClusteredBackground
from fastobs.tasks.exact import Covariance, NoClosedForm
from fastobs.tasks.stationary import StationaryCovariance, half_frequencies
from fastobs.tasks.system import Blur, fourier_grid

# Blobs within this many pixels are averaged over places in their cell, this many to an axis.
_NEAR, _PLACES = 16, 6
_MOST_POINTS = 2**25  # over all angles: enough for the standard background at 512 x 512


class ClusteredCovariance(Covariance):
    def __init__(self, background: ClusteredBackground, shape: Shape, blur: Blur) -> None:
        self.background, self.shape, self.blur = background, shape, blur
        self.margin = math.ceil(background.border + 4 * background.spread)
        self.cells = tuple(side + 2 * self.margin for side in shape)
        # Lags between a pixel and a cell run from -(side + margin - 1) to as far the other way.
        self.lags = [side + self.margin - 1 for side in shape]
        self.grid = fourier_grid([2 * lag + 1 for lag in self.lags])
        elongation = background.elongation
        count = 1 if elongation == 1 else 2 * math.ceil(2.4 * elongation * max(1, background.beta))
        self.angles = np.pi * (np.arange(count) + 0.5) / count
        whole, near = (
            math.prod(blur.grid(tuple(2 * lag + 1 for lag in lags)))
            for lags in (self.lags, self._near)
        )
        if count * max(whole, _PLACES**2 * near / 4) > _MOST_POINTS:
            raise NoClosedForm(
                "the exact covariance of this clustered background is too large to work out; "
                "use a smaller shape, spread or blur, or train 'ho-cmd'"
            )

        # Along each axis: the chance that a cluster's blob lands in a cell, summed over the field,
        # and the same for two of its blobs.
        means, self.pairs = zip(*map(self._along_axis, shape), strict=True)
        self.counts = background.density * background.blobs * np.outer(*means)
        self.pair_density = background.density * background.blobs**2
        blobs, leftovers = zip(*map(self._at_angle, self.angles), strict=True)
        self.blobs = np.array(blobs)
        self.spectra = scipy.fft.rfft2(self.blobs)
        self.within_cells = StationaryCovariance(shape, self._near_grid, np.mean(leftovers, axis=0))
        self.root_counts = np.sqrt(
            self.counts[tuple(slice(self.margin, -self.margin) for _ in shape)]
        )

    def _along_axis(self, side: int) -> tuple[Array, Array]:
        background = self.background
        places = np.arange(-self.margin, side + self.margin)
        # Averaging over a cell widens a cluster by a variance of 1/12, which is taken off here.
        spread = math.sqrt(background.spread**2 - 1 / 12)

        def share(centres: Array, sd: float) -> Array:
            edges = (-0.5 - background.border, side - 0.5 + background.border)
            return np.asarray(
                np.diff(scipy.special.ndtr(np.subtract.outer(edges, centres) / sd), axis=0)[0]
            )

        apart = np.exp(-np.square(np.subtract.outer(places, places) / (2 * spread)))
        midway = share(np.add.outer(places, places) / 2, spread / math.sqrt(2))
        return share(places, spread), apart * midway / (2 * spread * math.sqrt(math.pi))

    def _imaged(self, angle: float, lags: list[int], shifts: Array) -> Array:
        """(shifts, ...): the image, out to `lags`, of a blob at each shift from the middle."""
        shape = tuple(2 * lag + 1 for lag in lags)
        rows, columns = (a - lag for a, lag in zip(self.blur.places(shape), lags, strict=True))
        y, x = rows[:, None] - shifts[:, :1, None], columns - shifts[:, 1:, None]
        cosine, sine = math.cos(angle), math.sin(angle)
        blobs = self.background.blob(cosine * x + sine * y, cosine * y - sine * x)
        return self.background.amplitude * self.blur.image(blobs)

    @cached_property
    def _near(self) -> list[int]:
        reach = [width // (2 * self.blur.fineness) for width in self.blur.kernel.shape]
        return [min(max(_NEAR, 2 * r), lag) for r, lag in zip(reach, self.lags, strict=True)]

    @cached_property
    def _near_grid(self) -> Shape:
        return fourier_grid(
            [n + 2 * near + 1 for n, near in zip(self.shape, self._near, strict=True)]
        )

    def _at_angle(self, angle: float) -> tuple[Array, Array]:
        """A blob's image averaged over its cell, and the power of what that average leaves out."""
        # The shifts are a lattice with as many distinct rows and columns as it has points.
        steps = np.arange(_PLACES**2 + 1)
        shifts = (np.outer(steps, [1, _PLACES]) % len(steps) + 0.5) / len(steps) - 0.5
        near = self._imaged(angle, self._near, shifts)
        # Further away it is so smooth that the cell's middle stands for the cell.
        whole = self._imaged(angle, self.lags, np.array([[0.0, 0.0]]))[0]
        middle = tuple(
            slice(lag - n, lag + n + 1) for lag, n in zip(self.lags, self._near, strict=True)
        )
        whole[middle] = near.mean(axis=0)
        # A taper keeps the window's edge from adding power at high frequencies.
        taper = np.outer(*(np.minimum(1, np.hanning(2 * n + 3)[1:-1] * 3) for n in self._near))
        small = fourier_grid([4 * n + 2 for n in self._near])
        power = np.square(abs(scipy.fft.rfft2((near - whole[middle]) * taper, small))).mean(axis=0)
        by_lag = np.roll(scipy.fft.irfft2(power, small), [2 * n for n in self._near], (0, 1))
        by_lag = by_lag[tuple(slice(4 * n + 1) for n in self._near)]
        return _wrapped(whole, self.grid), scipy.fft.rfft2(_wrapped(by_lag, self._near_grid)).real

    def _to_pixels(self, spectra: Array) -> Array:
        """Back from the transform of something on the cells, cropped to the image."""
        whole = scipy.fft.irfft2(spectra, self.grid)
        return np.asarray(whole[(..., *(slice(self.margin, self.margin + n) for n in self.shape))])

    def mean(self) -> Array:
        return self._to_pixels(self.spectra.mean(axis=0) * scipy.fft.rfft2(self.counts, self.grid))

    def _counts_times(self, weights: Array) -> Array:
        paired = self.pairs[0] @ weights @ self.pairs[1]
        return np.asarray(self.counts * weights + self.pair_density * paired)

    def times(self, images: Array) -> Array:
        products = self.root_counts * self.within_cells.times(self.root_counts * images)
        with scipy.fft.set_workers(thread_count()):
            for product, image in zip(products, images, strict=True):
                spectrum = scipy.fft.rfft2(np.pad(image, [(self.margin, 0)] * 2), self.grid)
                seen = scipy.fft.ifft(self.spectra.conj() * spectrum, axis=1, overwrite_x=True)
                seen = scipy.fft.irfft(seen[:, : self.cells[0]], self.grid[1])[..., : self.cells[1]]
                back = scipy.fft.rfft(self._counts_times(seen), self.grid[1])
                back = scipy.fft.fft(back, self.grid[0], axis=1, overwrite_x=True)
                product += self._to_pixels(np.einsum("aij,aij->ij", self.spectra, back)) / len(back)
        return np.asarray(products)

    def _cluster_gains(self) -> Array:
        rows, columns = half_frequencies(self.grid)
        variance = self.background.spread**2 - 1 / 12
        return np.asarray(np.exp(-2 * np.pi**2 * variance * np.add.outer(rows**2, columns**2)))

    def diagonal(self) -> Array:
        """Each blob's square over the blobs, and each cluster's square over the clusters."""
        background = self.background
        edges = [
            abs(np.arange(c) - (c - 1) / 2) - n / 2
            for c, n in zip(self.cells, self.shape, strict=True)
        ]
        field = np.outer(*(np.clip(background.border + 0.5 - past, 0, 1) for past in edges))
        clusters = scipy.fft.irfft2(self.spectra * self._cluster_gains(), self.grid)
        total = sum(
            scipy.fft.rfft2(np.square(shapes).mean(axis=0)) * scipy.fft.rfft2(weights, self.grid)
            for shapes, weights in (
                (self.blobs, self.counts),
                (clusters, self.pair_density * field),
            )
        )
        return np.asarray(
            self._to_pixels(np.asarray(total)) + self.root_counts**2 * self.within_cells.variance
        )

    def cosine_diagonal(self) -> Array:
        counts = float(self.counts.max())
        weights = counts + self.pair_density * self._cluster_gains() ** 2
        power = weights * np.square(abs(self.spectra)).mean(axis=0)
        stationary = StationaryCovariance(self.shape, self.grid, power)
        return np.asarray(
            stationary.cosine_diagonal() + counts * self.within_cells.cosine_diagonal()
        )


def _wrapped(centred: Array, grid: Shape) -> Array:
    """An array with odd sides, put on a periodic grid with its middle at the origin."""
    wrapped = np.zeros(grid)
    places = [(np.arange(n) - n // 2) % side for n, side in zip(centred.shape, grid, strict=True)]
    np.add.at(wrapped, np.ix_(*places), centred)
    return wrapped
