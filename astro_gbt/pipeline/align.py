"""Fit a shift for each input, from the bright, compact sources that the inputs share."""

import numpy as np
from astropy.nddata import NDData
from astropy.table import Table
from numpy.typing import NDArray

from astro_gbt.kernels import kernel
from astro_gbt.maps.binning import Grid, bin_photons
from astro_gbt.maps.grid import interpolate
from astro_gbt.maps.photons import Photons
from astro_gbt.pipeline.layer import Layer

__all__ = ["find_beacons", "fit_shifts"]

# Columns of an array of beacons, after x and y. All are in pixels.
_ERROR, _RADIUS = 2, 3
_MOST_BEACONS = 200
_MOST_SEEDS = 3000
_LEAST_SIGNIFICANCE = 4.0
# Pointings may be off by this many arcsec or, if that is more, by twice the PSF's radius.
_LARGEST_SHIFT = 12.0
# A centroid is trusted to this share of the PSF's radius, for real PSFs are lopsided.
_CENTROID_FLOOR = 0.04
# A shift with a smaller chi-squared (2 degrees of freedom) is noise, and is not applied.
_SIGNIFICANT = 6.0


def find_beacons(layer: Layer, grid: Grid) -> NDArray:
    """Centroid a layer's clearest point sources. Returns (source, x y error radius) on ``grid``."""
    own, cell = layer.seen.grid, layer.cell
    x, y = layer.seen.photons["x_pix"], layer.seen.photons["y_pix"]
    counts = bin_photons(x, y, layer.maps["exposure"].shape, cell)
    rows, columns = _seed_cells(counts)
    seeds = (np.column_stack([columns, rows]) + 0.5) * cell - 0.5
    radius = interpolate(layer.maps["psf_radius"], cell, *seeds.T).astype(float)

    events = {"x_pix": x, "y_pix": y, "input": np.zeros(len(x), np.uint8)}
    photons = Photons.sort(
        None, Table(events, copy=False), NDData(counts[None], meta={"cell": cell})
    )
    inner, outer = np.zeros((2, len(seeds)))
    _centroid(photons.x, photons.y, photons.start, counts.shape, cell, seeds, radius, inner, outer)

    # The outer ring has eight times the core's area.
    net = inner - outer / 8
    clear = (net > _LEAST_SIGNIFICANCE * np.sqrt(outer / 8 + 1)) & (inner > 2.5 * outer / 8)
    order = np.flatnonzero(clear & (net >= 5))
    order = order[np.argsort(-net[order], kind="stable")]
    chosen: list[int] = []
    for k in order.tolist():
        crowded = (np.hypot(*(seeds[chosen] - seeds[k]).T) < 3 * radius[k]).any()
        if len(chosen) < _MOST_BEACONS and not crowded:
            chosen.append(k)
    radius = radius[chosen] * own.pixel_scale / grid.pixel_scale
    error = radius * np.hypot(np.sqrt(inner[chosen]) / net[chosen], _CENTROID_FLOOR)
    return np.column_stack([*own.transfer(seeds[chosen, 0], seeds[chosen, 1], grid), error, radius])


def _seed_cells(counts: NDArray) -> tuple[NDArray, NDArray]:
    """The cells that are brightest among their neighbours, and stand out most from them."""
    padded = np.pad(counts, 1)
    height, width = counts.shape
    around = np.array([padded[j : j + height, i : i + width] for j in range(3) for i in range(3)])
    total = around.sum(axis=0)
    rows, columns = np.nonzero((counts == around.max(axis=0)) & (total >= 4))
    excess = (counts - 0.06 * total)[rows, columns] / np.sqrt(total[rows, columns] / 9 + 1)
    best = np.argsort(-excess, kind="stable")[:_MOST_SEEDS]
    return rows[best], columns[best]


@kernel
def _centroid(
    x: NDArray,
    y: NDArray,
    start: NDArray,
    shape: tuple[int, int],
    cell: int,
    seeds: NDArray,
    radius: NDArray,
    inner: NDArray,
    outer: NDArray,
) -> None:
    """Move each seed uphill, then count photons within 1.5 radii, and from there to 4.5."""
    for k in range(len(seeds)):
        width = max(radius[k], cell / 2)
        for _ in range(16):
            reach = max(4.5 * radius[k], 3 * width)
            left = min(max(int((seeds[k, 0] - reach + 0.5) / cell), 0), shape[1] - 1)
            right = min(max(int((seeds[k, 0] + reach + 0.5) / cell), 0), shape[1] - 1)
            low = min(max(int((seeds[k, 1] - reach + 0.5) / cell), 0), shape[0] - 1)
            high = min(max(int((seeds[k, 1] + reach + 0.5) / cell), 0), shape[0] - 1)
            total, across, up, inner[k], outer[k] = 1e-9, 0.0, 0.0, 0.0, 0.0
            for row in range(low, high + 1):
                for j in range(start[row * shape[1] + left], start[row * shape[1] + right + 1]):
                    dx, dy = x[j] - seeds[k, 0], y[j] - seeds[k, 1]
                    squared = dx * dx + dy * dy
                    weight = max(1 - squared / (3 * width) ** 2, 0.0) ** 4
                    total, across, up = total + weight, across + weight * dx, up + weight * dy
                    inner[k] += squared < (1.5 * radius[k]) ** 2
                    outer[k] += (1.5 * radius[k]) ** 2 <= squared < (4.5 * radius[k]) ** 2
            seeds[k, 0] += across / total
            seeds[k, 1] += up / total
            width = max(radius[k], 0.7 * width)


def fit_shifts(beacons: list[NDArray], pixel_scale: float) -> list[NDArray | None]:
    """The (x, y) that moves each input onto the first; `None` where it cannot be fitted.

    An input that shares no sources with the first is matched to others that do.
    """
    shifts: list[NDArray | None] = [np.zeros(2)] + [None] * (len(beacons) - 1)
    known, progress = beacons[0], True
    while progress:
        progress = False
        for k in (k for k, shift in enumerate(shifts) if shift is None):
            if (shift := _fit_shift(known, beacons[k], _LARGEST_SHIFT / pixel_scale)) is not None:
                shifts[k], progress = shift, True
                moved = beacons[k] + [*shift, 0, 0]
                gaps = np.hypot(*(moved[:, None, :2] - known[:, :2]).T)
                known = np.vstack([known, moved[(gaps > 3 * moved[:, _RADIUS]).all(axis=0)]])
    return shifts


def _isolation(beacons: NDArray) -> NDArray:
    gaps = np.hypot(*(beacons[:, None, :2] - beacons[:, :2]).T)
    np.fill_diagonal(gaps, np.inf)
    return gaps.min(axis=0, initial=np.inf)


def _fit_shift(known: NDArray, beacons: NDArray, largest: float) -> NDArray | None:
    """Each nearby pair proposes a shift, and the one that most pairs agree with is refined."""
    offsets = known[:, None, :2] - beacons[:, :2]
    blur = np.maximum.outer(known[:, _RADIUS], beacons[:, _RADIUS])
    reach = np.maximum(largest, 2 * blur)
    near = np.hypot(offsets[..., 0], offsets[..., 1]) < reach
    # What the sharper input shows as two sources, the other blends, and misplaces.
    near &= np.minimum.outer(_isolation(known), _isolation(beacons)) > 3 * blur
    offsets = offsets[near]
    variance = np.add.outer(known[:, _ERROR] ** 2, beacons[:, _ERROR] ** 2)[near]
    if not len(offsets):
        return None
    proposals = np.argsort(variance, kind="stable")[:500]
    misfit = ((offsets[proposals, None] - offsets) ** 2).sum(axis=2)
    spread = variance[proposals, None] + variance
    # The log odds of agreeing so well, against lying anywhere within reach.
    support = np.log1p(reach[near] ** 2 / (2 * spread) * np.exp(-misfit / (2 * spread)))
    best = support.sum(axis=1).argmax()
    agree = misfit[best] < 12 * spread[best]
    for _ in range(3):
        weights = agree / variance
        shift = weights @ offsets / weights.sum()
        closer = ((offsets - shift) ** 2).sum(axis=1) < 12 * (variance + 1 / weights.sum())
        agree = closer if closer.any() else agree
    # One pair proves a shift only where there is no other to confuse it with.
    if agree.sum() < min(3, 0.6 * len(offsets)):
        return None
    return shift if (shift**2).sum() * weights.sum() > _SIGNIFICANT else np.zeros(2)
