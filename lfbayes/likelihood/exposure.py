"""The weights on a grid that turn φ into a survey's expected number of sources.

Along luminosity the effective area is written as a sum of steps, and the integral above a step is exact
for the grid's cubics. So a sharp flux limit costs no accuracy, wherever it falls between the nodes.
"""

from collections.abc import Callable

import numpy as np

from lfbayes.likelihood.grid import Grid
from lfbayes.numerics import Array, gauss_legendre, subdivide, unit_rule
from lfbayes.surveys.field import Field

_FLUX_STEP = 0.08  # dex
_Z_SEGMENTS = 24


class Exposure:
    """Effective area × comoving volume of one survey, for one spectral index.

    Args:
        field: The survey.
        fineness: How many times finer than usual its selection and the volume are resolved.
        spectral_index: NaN stands for the survey's own.
    """

    def __init__(self, field: Field, fineness: float = 1, spectral_index: float = np.nan) -> None:
        self.field, self.spectral_index = field, spectral_index
        frame, detection = field.frame, field.detection
        z = np.maximum(frame.z_edges(1000), 1e-8)
        offsets = field.sources.offset(z, spectral_index)
        low = max(frame.log_l_range[0] - offsets.max(), detection.faintest)
        knots = np.append(low, detection.flux_knots[detection.flux_knots > low])
        self._flux_edges = knots if detection.stepwise else subdivide(knots, _FLUX_STEP / fineness)
        self._step = _FLUX_STEP / fineness
        # The integrand bends in z where a jump in flux crosses an end of the luminosity range.
        needed = np.subtract.outer(frame.log_l_range, detection.jumps)
        crossings = np.interp(needed, np.maximum.accumulate(offsets), z)
        edges = [frame.z_edges(round(_Z_SEGMENTS * fineness)), detection.z_knots, crossings.ravel()]
        self._z_edges = np.log1p(np.clip(np.concatenate(edges), *frame.z_range))
        edges_in_flux = np.append(self._flux_edges, self._flux_edges[-1] + 1)
        starts, heights = _staircase(edges_in_flux, detection.flux_chance)
        self._starts, self._heights = starts[heights != 0], heights[heights != 0]

    def weights(self, grid: Grid) -> Array:
        """The weights, flat over the grid's nodes, in Mpc³ dex."""
        field, (faint, bright) = self.field, self.field.frame.log_l_range
        stretch, step = gauss_legendre(np.union1d(grid.stretch.edges, self._z_edges))
        z = np.expm1(stretch)
        volume = step * (1 + z) * field.frame.distances.volume_element(z)
        offset = field.sources.offset(z, self.spectral_index)[:, None]
        if len(field.detection.log_l_knots):
            starts, heights = self._steps_of_map(z, offset)
        else:
            starts, heights = self._starts + offset, self._heights
            volume = volume * field.area * field.detection.position_chance(faint, z)
        # A last step takes everything away at the bright end of the range.
        starts = np.column_stack([np.clip(starts, faint, bright), np.full(len(z), bright)])
        heights = np.concatenate([heights, -heights.sum(axis=-1, keepdims=True)], axis=-1)
        along_l = grid.luminosity.above(starts, heights)
        return np.ravel(along_l.T @ (grid.stretch.matrix(stretch) * volume[:, None]))

    def _steps_of_map(self, z: Array, offset: Array) -> tuple[Array, Array]:
        detection, bounds = self.field.detection, self.field.frame.log_l_range
        shared = subdivide(np.union1d(bounds, np.clip(detection.log_l_knots, *bounds)), self._step)
        edges = np.hstack([np.broadcast_to(shared, (len(z), len(shared))), self._flux_edges + offset])
        return _staircase(
            np.sort(np.clip(edges, *bounds)), lambda log_l: detection(log_l - offset, log_l, z[:, None])
        )


def _staircase(edges: Array, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Steps at the start and middle of each segment that keep the function's mean and slope there."""
    nodes, weights = unit_rule(3)
    values = function(gauss_legendre(edges, 3)[0]).reshape(*edges.shape[:-1], -1, 3)
    middle = values[..., 1]
    departures = values - middle[..., None]  # so that a level function gives steps of exactly zero
    mean, tilt = middle + departures @ weights, 4 * departures @ (weights * (nodes - 0.5))
    levels = np.stack([mean - tilt, mean + tilt], axis=-1).reshape(*edges.shape[:-1], -1)
    starts = np.stack([edges[..., :-1], (edges[..., :-1] + edges[..., 1:]) / 2], axis=-1)
    return starts.reshape(levels.shape), np.diff(levels, prepend=0)
