"""Bring a user's exposure, background, PSF or mask image, on any grid, to an input's cells."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from astropy import units
from numpy.typing import NDArray

from astro_gbt.errors import InputError
from astro_gbt.io.images import Picture
from astro_gbt.io.keywords import number
from astro_gbt.io.units import parse_unit
from astro_gbt.maps.binning import Grid, cell_means
from astro_gbt.maps.grid import interpolate, on_image
from astro_gbt.maps.psf import radius_enclosing

__all__ = ["MAP_NAMES", "GivenMap"]

#: The maps that a user can give for an input.
MAP_NAMES = ("exposure", "background", "mask", "psf_radius")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GivenMap:
    """A picture, read at the pixels of ``grid``."""

    picture: Picture
    grid: Grid

    def __post_init__(self) -> None:
        if self.picture.grid is None and self.picture.data.shape != self.grid.shape:
            raise InputError(
                f"{self.picture.name}: a map without a celestial WCS must have the shape of "
                f"its input's image, {self.grid.shape}"
            )

    @property
    def _own_grid(self) -> Grid:
        return self.picture.grid or self.grid

    def at(self, x_pix: NDArray, y_pix: NDArray, *, smooth: bool = False) -> NDArray:
        """The nearest pixel's value or, if ``smooth``, an interpolated one. NaN off the map."""
        data = self.picture.data
        x, y = np.nan_to_num(self.grid.transfer(x_pix, y_pix, self._own_grid), nan=-1)
        inside = on_image(x, y, data.shape)
        values = np.full(x.shape, np.nan, np.float32)
        x, y = x[inside], y[inside]
        with np.errstate(invalid="ignore", over="ignore"):
            found = data[(y + 0.5).astype(np.intp), (x + 0.5).astype(np.intp)].astype(np.float32)
            if smooth:
                between = interpolate(data, 1, x, y)
                found = np.where(np.isfinite(between) & (found > 0), between, found)
        values[inside] = np.where(np.isfinite(found), found, np.nan)
        return values

    def is_positive(self, x_pix: NDArray, y_pix: NDArray) -> NDArray:
        """Where a mask is good, or an exposure map exposed."""
        return self.at(x_pix, y_pix) > 0

    def covers(self, x_pix: NDArray, y_pix: NDArray) -> NDArray:
        """Where the map has a value."""
        return np.isfinite(self.at(x_pix, y_pix))

    def _means(self, cell: int, what: str, read: Callable[[NDArray, NDArray], NDArray]) -> NDArray:
        means = cell_means(lambda x, y: np.fmax(read(x, y), 0), self.grid.shape, cell)
        if not means.any():
            raise InputError(
                f"{self.picture.name}: the {what} is not positive anywhere on its input"
            )
        return means

    def exposure(self, cell: int, live_time: float | None, vignetting: NDArray) -> NDArray:
        """Seconds in each cell.

        A map in other units (CIAO's are in cm**2 s, or normalised) is scaled so that its peak is
        the live time, less the ``vignetting`` there.
        """
        seconds = self._means(cell, "exposure map", self.at)
        peak, unit = float(seconds.max()), self.picture.unit.lower()
        if live_time is None or parse_unit(unit) == units.s:
            return seconds
        if "cm" in unit or not 0.05 * live_time < peak < 1.5 * live_time:
            return seconds * np.float32(live_time * vignetting.flat[seconds.argmax()] / peak)
        return seconds

    def background(self, cell: int, allowed: Callable[[NDArray, NDArray], NDArray]) -> NDArray:
        """Counts per image pixel in each cell, leaving out what is not ``allowed``."""
        area = (self.grid.pixel_scale / self._own_grid.pixel_scale) ** 2
        return area * self._means(
            cell, "background map", lambda x, y: self.at(x, y, smooth=True) * allowed(x, y)
        )

    def psf_radius(
        self, x_pix: NDArray, y_pix: NDArray, wings: tuple[float, float], fraction: float | None
    ) -> NDArray:
        """The half-counts radius in arcsec; NaN where the map has none.

        ``fraction`` is what the map's radii enclose, if its header is not to say.
        """
        radius = self.at(x_pix, y_pix, smooth=True)
        if not (radius > 0).any():
            raise InputError(f"{self.picture.name}: the PSF map has no radius on its input")
        in_half_radii = radius_enclosing(fraction or self._stated_fraction(), wings)
        return np.where(radius > 0, radius * np.float32(self._arcsec() / in_half_radii), np.nan)

    def _arcsec(self) -> float:
        unit, scale = self.picture.unit.lower(), self._own_grid.pixel_scale
        known = {"": 1.0, "physical": scale / self._own_grid.bin}
        known |= dict.fromkeys(("logical", "pix", "pixel", "pixels"), scale)
        if unit in known:
            return known[unit]
        angle = parse_unit(unit)
        if angle is None or not angle.is_equivalent(units.arcsec):
            raise InputError(f"{self.picture.name}: a PSF map cannot be in {self.picture.unit}")
        return angle.to(units.arcsec)

    def _stated_fraction(self) -> float:
        header = self.picture.header
        # CIAO records each tool's parameters in the history.
        history = re.findall(r"\becf=(\d*\.\d+)", str(header.get("HISTORY", "")), re.IGNORECASE)
        fraction = number(header, "ECF") or (float(history[-1]) if history else 0.5)
        if not 0 < fraction < 1:
            raise InputError(f"{self.picture.name}: its enclosed fraction is {fraction:g}")
        log.info("%s: radii enclose %g of the counts", self.picture.name, fraction)
        return fraction
