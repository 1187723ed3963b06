import numpy as np
import pytest
from astropy.nddata import NDData
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from astro_gbt.maps.grid import expand, sample


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 7), st.integers(1, 7))
def test_maps_are_read_as_scipy_interpolates_them(seed, cell, rows, columns):
    rng = np.random.default_rng(seed)
    planes = NDData(rng.random((2, rows, columns)), meta={"cell": cell})
    shape = rows * cell, columns * cell

    def expected(x, y):
        places = (np.array(np.broadcast_arrays(y, x)) + 0.5) / cell - 0.5
        return np.array(
            [ndimage.map_coordinates(p, places, order=1, mode="nearest") for p in planes.data]
        )

    x, y = rng.uniform(-9, 70, (3, 1)), rng.uniform(-9, 70, 5)
    assert sample(planes, x, y) == pytest.approx(expected(x, y), abs=1e-4)
    assert expand(planes, shape) == pytest.approx(expected(*np.indices(shape)[::-1]), abs=1e-4)


def test_wild_positions_read_the_nearest_edge():
    plane = NDData(np.array([[[1.0, 2.0]]]), meta={"cell": 4})
    assert sample(plane, [-np.inf, np.nan, 1e30, np.inf], 0.0).tolist() == [[1, 1, 2, 2]]
