"""The user's own images as backgrounds, dealt out so that no two sets or classes share one."""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainValidator

from fastobs.arrays import Array, Shape, as_real_array, format_shape, to_host
from fastobs.compute import Draws, active_backend, using
from fastobs.errors import InputError
from fastobs.named import named_file
from fastobs.settings import OneOrMore
from fastobs.tasks.backgrounds import Background, imaged_in_parts
from fastobs.tasks.kept import Kept
from fastobs.tasks.system import Blur, System


@dataclass(frozen=True)
class _Pool:
    name: str
    shape: Shape
    sha256: str
    # None in a recipe that was read from a data set or a model.
    images: Array | None = field(default=None, repr=False)
    copies: tuple[int, int] | None = None  # the first two images that are identical


def _hashed(images: Array, name: str) -> _Pool:
    firsts: dict[bytes, int] = {}
    whole, copies = hashlib.sha256(), None
    for index, image in enumerate(images):
        with np.errstate(over="ignore"):
            pixels = np.ascontiguousarray(image, np.float32)
        if not np.isfinite(pixels).all():
            raise ValueError(
                f"image {index} has NaN or infinity; remove it or replace those values"
            )
        whole.update(digest := hashlib.sha256(pixels.data).digest())
        if firsts.setdefault(digest, index) != index:
            copies = copies or (firsts[digest], index)
    return _Pool(name, images.shape, whole.hexdigest(), images, copies)


def _as_pool(value: Any) -> _Pool:
    if isinstance(value, Kept):
        value = value.live
    if isinstance(value, _Pool):
        return value
    if isinstance(value, Mapping) and value.keys() == {"name", "shape", "sha256"}:
        return _Pool(str(value["name"]), tuple(map(int, value["shape"])), str(value["sha256"]))
    if isinstance(value, str | os.PathLike):
        from fastobs.readers import read_array

        name, images = Path(value).name, as_real_array(read_array(named_file(value)), "images")
    else:
        whole = value.to_array() if hasattr(value, "to_array") else value  # an image set
        # A copy, so that the task does not change under its digest.
        name, images = "an array", to_host(as_real_array(whole, "images")).copy()
    if images.ndim < 3 or not images.size:
        raise ValueError(
            f"expected a stack (count, rows, columns), got {format_shape(images.shape)}"
        )
    return _hashed(images, name)


def _as_groups(value: Any) -> int | tuple[int, ...]:
    if np.ndim(value) == 0 and str(value).isdecimal() and int(value) > 0:
        return int(value)
    if np.ndim(value) != 1:
        raise ValueError("expected the number of images in each scan, or a label for each image")
    # Numbered as they first come, so that no patient's name reaches a recipe.
    numbers: dict[Any, int] = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in value)


def _shuffled(count: int, seed: int, stream: int) -> Array:
    with using(device="cpu"):
        return np.argsort(Draws(seed, 0, 0, 1, stream).words(count)[0], kind="stable")


class OwnBackground(Background):
    """Your own images. Seed 1 owns the first share of them, seed 2 the next, and so on."""

    kind = "images"
    images: Annotated[_Pool, PlainValidator(_as_pool)] = Field(
        description="A stack or a file that holds one. Larger images are cut into tiles."
    )
    shares: Annotated[tuple[Annotated[float, Field(ge=0)], ...], OneOrMore] = Field(
        default=(1.0, 1.0), min_length=1, max_length=1000, description="Each seed's proportion."
    )
    groups: Annotated[int | tuple[int, ...], PlainValidator(_as_groups)] = Field(
        default=1, description="Images in each scan, or each image's scan; a scan stays together."
    )
    shuffle: int | None = Field(
        default=None, ge=0, lt=2**64, description="Deals the scans in a random order, by this seed."
    )
    reuse: bool = Field(
        default=False, description="Draw at random for any seed, so that sets share backgrounds."
    )

    def recipe(self) -> dict[str, Any]:
        pool = self.images
        described = Kept(
            {"name": pool.name, "shape": list(pool.shape), "sha256": pool.sha256}, pool
        )
        return {**super().recipe(), "images": described}

    def _tiling(self, shape: Shape) -> Shape:
        return tuple(own // side for own, side in zip(self.images.shape[1:], shape, strict=True))

    def tile_count(self, shape: Shape) -> int:
        return self.images.shape[0] * math.prod(self._tiling(shape))

    def check(self, shape: Shape, system: System) -> None:
        count, *sides = self.images.shape
        if len(sides) != len(shape) or not self.tile_count(shape):
            raise InputError(
                f"images: they are {format_shape(tuple(sides))}, which does not hold the task's "
                f"{format_shape(shape)}; set the task's shape"
            )
        if isinstance(self.groups, tuple) and len(self.groups) != count:
            raise InputError(f"groups: expected {count:,} labels, got {len(self.groups):,}")
        if not sum(self.shares):
            raise InputError("shares: every one is 0; give proportions such as [4, 1]")
        if self.images.copies and not self.reuse:
            first, second = self.images.copies
            raise InputError(
                f"images {first} and {second} are identical, so two sets could share a background; "
                "remove the copies, or set reuse = true"
            )

    @cached_property
    def _images_of_seeds(self) -> list[Array]:
        """Whole scans are dealt to the later shares until each is full; the first gets the rest."""
        count = self.images.shape[0]
        scans = (
            np.arange(count) // self.groups
            if isinstance(self.groups, int)
            else np.array(self.groups)
        )
        if self.shuffle is not None:
            scans = _shuffled(scans.max() + 1, self.shuffle, 0)[scans]
        order = np.argsort(scans, kind="stable")
        starts, edges = np.searchsorted(scans[order], scans[order]), [count]
        for share in self.shares[:0:-1]:
            wanted = math.ceil(count * share / sum(self.shares) - 1e-6)
            edges.append(starts[max(0, edges[-1] - wanted)] if wanted else edges[-1])
        return np.split(order, edges[:0:-1])

    def pairs_of(self, seed: int, shape: Shape) -> int:
        """How many pairs of images a seed's share makes."""
        if not 1 <= seed <= len(self.shares):
            raise InputError(
                f"your backgrounds are dealt to seeds 1 to {len(self.shares)}, so that no two sets "
                "share one; give one of those seeds, or set background.shares or background.reuse"
            )
        return len(self._images_of_seeds[seed - 1]) * math.prod(self._tiling(shape)) // 2

    def overlaps(self, seed: int, other: Mapping[str, Any], other_seed: int) -> bool:
        """Whether a seed's share has images that a background's recipe deals to another seed."""
        same = other.get("kind") == self.kind and other["images"]["sha256"] == self.images.sha256
        if not same or self.reuse or other["reuse"]:
            return False
        theirs = self.replace(**{name: other[name] for name in ("shares", "groups", "shuffle")})
        shares = self._images_of_seeds[seed - 1 : seed]  # none for a seed that is refused later
        return bool(np.isin(shares, theirs._images_of_seeds[other_seed - 1]).any())

    def dealt(self, shape: Shape, seed: int, pairs: Sequence[int]) -> Self:
        """Shuffled by `seed`, with at least these pairs for seeds 2, 3, ... and the rest for 1."""
        held = [math.ceil(2 * size / math.prod(self._tiling(shape))) for size in pairs]
        return self.replace(shuffle=seed, shares=[max(0, self.images.shape[0] - sum(held)), *held])

    def _chosen(self, shape: Shape, draws: Draws) -> Array:
        """Each image's tile, counted through the whole stack."""
        if self.reuse:
            return (to_host(draws.uniform(1))[:, 0] * self.tile_count(shape)).astype(np.int64)
        if draws.first + draws.count > (pairs := self.pairs_of(draws.seed, shape)):
            raise InputError(
                f"seed {draws.seed}'s share of your backgrounds makes {pairs:,} pairs, and more "
                "were asked for; ask for fewer, or set background.shares or background.reuse"
            )
        own, tiles = self._images_of_seeds[draws.seed - 1], math.prod(self._tiling(shape))
        # Shuffled, so that neither class gets the earlier scans or one side of each image.
        turns = 2 * np.arange(draws.first, draws.first + draws.count) + draws.label
        picks = _shuffled(len(own) * tiles, self.shuffle or 0, draws.seed)[turns]
        return np.asarray(own[picks // tiles] * tiles + picks % tiles)

    def _objects(self, shape: Shape, blur: Blur, chosen: Array) -> Array:
        """Tiles with the border that the blur needs, mirrored where the image ends."""
        pool, tiling = self.images, self._tiling(shape)
        if pool.images is None:
            raise InputError(
                f"the task needs its {pool.shape[0]:,} background images ({pool.name!r:.60}), "
                "which files do not hold; make the task again from its TOML file, or set "
                "background.images"
            )
        sides, reach = np.array(pool.shape[1:]), np.array(blur.kernel.shape) // 2
        images, *places = np.unravel_index(chosen, (pool.shape[0], *tiling))
        corners = np.transpose(places) * shape + (sides - np.multiply(tiling, shape)) // 2 - reach
        objects = np.empty((len(chosen), *blur.grid(shape)), np.float32)
        for target, image, corner in zip(objects, images, corners, strict=True):
            starts, stops = np.maximum(corner, 0), np.minimum(corner + target.shape, sides)
            tile = pool.images[(image, *map(slice, starts, stops))]
            lacking = np.column_stack([starts - corner, corner + target.shape - stops])
            target[...] = np.pad(tile, lacking, "symmetric") if lacking.any() else tile
        return objects

    def render(self, shape: Shape, system: System, draws: Draws) -> Array:
        blur, chosen = system.pixel_blur(len(shape)), self._chosen(shape, draws)

        def objects(part: Draws) -> Array:
            tiles = chosen[part.first - draws.first :][: part.count]
            return active_backend().asarray(self._objects(shape, blur, tiles))

        return imaged_in_parts(shape, blur, draws, objects)

    def mean(self, shape: Shape, system: System) -> Array:
        blur, count = system.pixel_blur(len(shape)), self.tile_count(shape)
        parts = np.array_split(np.arange(count), math.ceil(count / blur.images_at_once(shape)))
        total = sum(self._objects(shape, blur, part).sum(axis=0, dtype=float) for part in parts)
        return np.asarray(blur.image(np.asarray(total)[None] / count)[0])
