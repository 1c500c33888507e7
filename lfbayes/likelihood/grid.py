"""A grid in (log L, ln(1+z)) onto which sums and integrals of smooth functions can be moved.

Each axis is cut into panels of four Gauss–Legendre nodes. A function is taken to be the cubic through
its values in each panel, so a weighted point anywhere becomes weights on the nodes around it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from lfbayes.numerics import Array, chunks, gauss_legendre, unit_rule

ORDER = 4
# Column k holds the coefficients of the cubic that is 1 at node k of a unit panel, and 0 at the others.
_LAGRANGE = np.linalg.inv(np.vander(unit_rule(ORDER)[0], increasing=True))
_LAGRANGE_INTEGRAL = _LAGRANGE / np.arange(1, ORDER + 1)[:, None]


def _powers(t: Array) -> Array:
    square = t * t
    return np.stack([np.ones_like(t), t, square, square * t])


@dataclass(frozen=True, eq=False)
class Axis:
    """Panels between rising edges."""

    edges: Array

    @property
    def panels(self) -> int:
        """The number of panels."""
        return len(self.edges) - 1

    @cached_property
    def nodes(self) -> Array:
        """All nodes, panel by panel."""
        return gauss_legendre(self.edges, ORDER)[0]

    def _locate(self, x: Array) -> tuple[Array, Array, Array]:
        panel = np.searchsorted(self.edges[1:-1], x, side="right")
        width = np.diff(self.edges)[panel]
        return panel, (x - self.edges[panel]) / width, width

    def basis(self, x: Array) -> tuple[Array, Array]:
        """Each point's panel, and its weights (node, point) on that panel's nodes."""
        panel, t, _ = self._locate(x)
        return panel, _LAGRANGE.T @ _powers(t)

    def matrix(self, x: Array) -> Array:
        """The matrix (point, node) that interpolates from the nodes to the points."""
        panel, weights = self.basis(x)
        matrix = np.zeros((len(x), self.panels, ORDER))
        matrix[np.arange(len(x)), panel] = weights.T
        return matrix.reshape(len(x), -1)

    def above(self, starts: Array, heights: Array) -> Array:
        """Weights (row, node) for each row's sum of heights × the integral from a start to the last edge."""
        rows = len(starts)
        panel, t, width = self._locate(starts.ravel())
        cell = panel + self.panels * np.repeat(np.arange(rows), starts.shape[1])
        heights = np.broadcast_to(heights, starts.shape).ravel()
        # Count each start's own panel whole, then take away the part below the start.
        level = np.bincount(cell, heights, rows * self.panels).reshape(rows, -1).cumsum(axis=1)
        below = _LAGRANGE_INTEGRAL.T @ _powers(t) * (t * width * heights)
        taken = np.stack([np.bincount(cell, part, rows * self.panels) for part in below], axis=-1)
        whole = np.repeat(level, ORDER, axis=1) * gauss_legendre(self.edges, ORDER)[1]
        return whole - taken.reshape(rows, -1)

    def split(self, which: Array | bool = True) -> "Axis":
        """The axis with some panels, or all, cut in half."""
        middles = (self.edges[:-1] + self.edges[1:]) / 2
        return Axis(np.union1d(self.edges, middles[np.broadcast_to(which, middles.shape)]))

    def with_thin_ends(self) -> "Axis":
        """The axis with a sliver of a panel at each end."""
        start, stop = self.edges[[0, -1]]
        return Axis(np.union1d(self.edges, [start + (stop - start) / 256, stop - (stop - start) / 256]))


@dataclass(frozen=True, eq=False)
class Grid:
    """The product of an axis in log L and one in ln(1+z). Flat arrays over it run fastest in redshift."""

    luminosity: Axis
    stretch: Axis

    @property
    def log_l(self) -> Array:
        """The luminosities of the nodes, as a column."""
        return self.luminosity.nodes[:, None]

    @cached_property
    def z(self) -> Array:
        """The redshifts of the nodes, as a row."""
        return np.expm1(self.stretch.nodes)[None]

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self.log_l.size * self.z.size

    def split(self) -> "Grid":
        """The grid with every panel cut in half."""
        return Grid(self.luminosity.split(), self.stretch.split())

    def spread(self, log_l: Array, z: Array, weights: Array | float) -> tuple[Array, Array]:
        """For each point, the nodes around it and its weights on them, both as (node, point)."""
        row, along_l = self.luminosity.basis(log_l)
        column, along_z = self.stretch.basis(np.log1p(z))
        offsets = np.add.outer(np.arange(ORDER) * self.z.size, np.arange(ORDER)).reshape(-1, 1)
        shares = (along_l * weights)[:, None] * along_z
        return ORDER * (row * self.z.size + column) + offsets, shares.reshape(ORDER**2, -1)

    def matrix(self, log_l: Array, z: Array) -> sparse.csr_array:
        """The matrix (point, node) that interpolates from the nodes to the points."""
        nodes, shares = self.spread(log_l, z, 1.0)
        starts = np.arange(len(z) + 1) * ORDER**2
        return sparse.csr_array((shares.T.ravel(), nodes.T.ravel(), starts), shape=(len(z), self.size))

    def project(self, log_l: Array, z: Array, weights: Array | None = None) -> Array:
        """The weights on the nodes that stand for a weighted sum over points."""
        total = np.zeros(self.size)
        for part in chunks(len(z), max(8192, self.size / 4)):
            nodes, shares = self.spread(log_l[part], z[part], 1.0 if weights is None else weights[part])
            total += np.bincount(nodes.ravel(), shares.ravel(), self.size)
        return total
