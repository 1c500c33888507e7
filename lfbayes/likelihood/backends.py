"""The few operations that differ between NumPy and PyTensor, so that the likelihood is written once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import sparse

from lfbayes.likelihood.nodes import Nodes
from lfbayes.likelihood.rows import Rows
from lfbayes.models.formula import Formula, Tensor, Values
from lfbayes.numerics import Array, chunks

_POINTS_AT_ONCE = 100_000

# ln φ as (draw, n, m), at a 2-D log_l and z.
type LogPhi = Callable[[Array, Array], Any]


class Arrays:
    """Evaluate a batch of draws now."""

    xp: Any = np

    def log_phi(self, formula: Formula, values: Values, log_l: Any, z: Array) -> Any:
        """ln φ as (draw, n, m)."""
        return formula(values, log_l, z)

    def sum_over_points(self, log_phi: LogPhi, log_l: Array, z: Array, draws: int) -> Any:
        """Σ ln φ for each draw."""
        parts = chunks(len(z), _POINTS_AT_ONCE / draws)
        return sum(log_phi(log_l[None, part], z[None, part]).sum(axis=(1, 2)) for part in parts)

    def integrate(self, log_phi: LogPhi, nodes: Nodes, draws: int) -> Any:
        """The integrals of φ as (draw, integral), from its values at their own points."""
        integrals = np.zeros((draws, nodes.count))
        for part in chunks(len(nodes.z), _POINTS_AT_ONCE / draws):
            phi = np.exp(log_phi(nodes.log_l[None, part], nodes.z[None, part])[:, 0])
            first = np.flatnonzero(np.diff(nodes.owner[part], prepend=-1))
            integrals[:, nodes.owner[part][first]] += np.add.reduceat(phi * nodes.weight[part], first, axis=1)
        return integrals

    def prepare(self, phi: Any) -> Any:
        """φ (draw, node), as `multiply` takes it."""
        return Rows.prepare(phi)

    def multiply(self, rows: Rows, phi: Any) -> Any:
        """The integrals of φ as (draw, integral), from its values on a grid."""
        return rows.multiply(*phi)


class Tensors(Arrays):
    """Build a differentiable graph for a batch of one."""

    xp = pt

    def log_phi(self, formula: Formula, values: Values, log_l: Tensor, z: Array) -> Tensor:
        log_l = pt.as_tensor(log_l)
        return formula.graph(values, log_l, z) + pt.zeros_like(log_l + z)

    def sum_over_points(self, log_phi: LogPhi, log_l: Array, z: Array, draws: int) -> Tensor:
        return log_phi(log_l[None], z[None]).sum(axis=(1, 2))

    def integrate(self, log_phi: LogPhi, nodes: Nodes, draws: int) -> Tensor:
        terms = pt.exp(log_phi(nodes.log_l[None], nodes.z[None])[0, 0]) * nodes.weight
        return pt.zeros(nodes.count)[nodes.owner].inc(terms)[None]

    def prepare(self, phi: Tensor) -> Tensor:
        return phi

    def multiply(self, rows: Rows, phi: Tensor) -> Tensor:
        return sparse.structured_dot(sparse.as_sparse_variable(rows.sparse), phi.T).T


ARRAYS, TENSORS = Arrays(), Tensors()
