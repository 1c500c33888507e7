"""Many integrals of φ at once, as a matrix that multiplies φ on a grid."""

from functools import cached_property

import numpy as np
from scipy import sparse

from lfbayes.likelihood.grid import Grid
from lfbayes.likelihood.nodes import Nodes
from lfbayes.numerics import LN10, Array, chunks

# φ falls by decades across a panel, so the cubics follow φ · L^TILT, which is far flatter.
TILT = 1.0
_ROWS_A_BLOCK = 256


class Rows:
    """The matrix, held as dense blocks of similar sources over only the nodes that they touch.

    That keeps it about as small as a sparse matrix, and some twenty times faster to multiply.
    """

    def __init__(self, nodes: Nodes, grid: Grid) -> None:
        self.count, self.size = nodes.count, grid.size
        untilt = np.repeat(10 ** (TILT * (grid.log_l - grid.log_l[0, 0])), grid.z.size)
        order, lengths = _similar_together(nodes, grid), np.diff(nodes.starts)
        self._blocks = []
        for part in chunks(nodes.count, _ROWS_A_BLOCK):
            rows = order[part]
            owner = np.repeat(np.arange(len(rows)), lengths[rows])
            points = (
                np.arange(len(owner)) + (nodes.starts[rows] - np.cumsum(lengths[rows]) + lengths[rows])[owner]
            )
            log_l = nodes.log_l[points]
            tilted = nodes.weight[points] * np.exp(-LN10 * TILT * (log_l - grid.log_l[0, 0]))
            touched, shares = grid.spread(log_l, nodes.z[points], tilted)
            used = np.zeros(grid.size, bool)
            used[touched] = True
            columns = np.flatnonzero(used)
            cells = (np.cumsum(used) - 1)[touched] * len(rows) + owner
            matrix = np.bincount(cells.ravel(), shares.ravel(), len(columns) * len(rows))
            self._blocks.append((rows, columns, matrix.reshape(-1, len(rows)) * untilt[columns, None]))

    def times(self, phi: Array) -> Array:
        """The integrals (draw, row), for φ as (draw, node)."""
        by_node, integrals = np.ascontiguousarray(phi.T), np.empty((self.count, len(phi)))
        for rows, columns, matrix in self._blocks:
            integrals[rows] = matrix.T @ by_node[columns]
        return integrals.T

    @cached_property
    def sparse(self) -> sparse.csr_matrix:
        """The matrix (row, node)."""
        entries = []
        for rows, columns, matrix in self._blocks:
            column, row = np.nonzero(matrix)
            entries.append((matrix[column, row], rows[row], columns[column]))
        values, *where = (np.concatenate(part) for part in zip(*entries, strict=True))
        return sparse.csr_matrix((values, where), shape=(self.count, self.size))


def _similar_together(nodes: Nodes, grid: Grid) -> Array:
    """An order of the integrals by where their last point lies."""
    last = np.maximum(nodes.starts[1:] - 1, 0)
    return np.lexsort((nodes.log_l[last], np.searchsorted(grid.stretch.edges, np.log1p(nodes.z[last]))))
