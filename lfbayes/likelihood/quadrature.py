"""Computing a likelihood on a grid, for a batch of draws or as a graph."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lfbayes.likelihood.backends import ARRAYS, Arrays
from lfbayes.likelihood.blocks import Block, View
from lfbayes.likelihood.grid import Grid
from lfbayes.likelihood.nodes import Nodes
from lfbayes.likelihood.poisson import Likelihood
from lfbayes.likelihood.rows import Rows
from lfbayes.models.formula import Values
from lfbayes.numerics import Array, batches

_VALUES_AT_ONCE = 400_000


@dataclass(frozen=True, eq=False)
class Quadrature:
    """One way to compute a likelihood.

    Attributes:
        grid: Where φ is evaluated for the expected number.
        direct: Evaluate φ at each source's own points, and not through the grid.
        rough: Simplify the uncertain sources, as `Uncertain.simplified` does. That is not the
            likelihood, but it is close and cheap enough to steer a sampler.
    """

    likelihood: Likelihood
    grid: Grid
    direct: bool = False
    rough: bool = False

    @cached_property
    def _sums(self) -> list["_BlockSum"]:
        return [_BlockSum(self, view, block) for view, block in self.likelihood.blocks.items()]

    def terms(self, values: Values, backend: Arrays = ARRAYS, draws: int = 1) -> tuple[Any, Any]:
        """The sum over sources and the expected number Λ, each with a draw axis."""
        sources, expected = self.likelihood.terms_without_phi(values, backend.xp), 0.0
        for block in self._sums:
            own_sources, own_expected = block.terms(values, backend, draws)
            sources, expected = sources + own_sources, expected + own_expected
        return sources, expected

    def __call__(self, values: Values, draws: int) -> tuple[Array, Array]:
        """`terms` for any number of draws, a cache-sized batch at a time."""
        rows = sum(block.row_count for block in self._sums)
        size = np.clip(4e6 / rows, 8, 128) if rows else max(8, _VALUES_AT_ONCE / self.grid.size)
        sources, expected = np.empty((2, draws))
        with np.errstate(all="ignore"):
            for part, batch in batches(values, draws, size):
                sources[part], expected[part] = self.terms(batch, ARRAYS, part.stop - part.start)
        return sources, expected


class _BlockSum:
    """One block's share of the likelihood, with its weights worked out."""

    def __init__(self, quadrature: Quadrature, view: View, block: Block) -> None:
        self.likelihood, self.grid, self.rough = quadrature.likelihood, quadrature.grid, quadrature.rough
        self.view, self.block = view, block
        self.log_l, self.z = block.exact
        narrow, self.uncertain = block.simplified if self.rough else ([], block.uncertain)
        integrals = [nodes for own in self.uncertain for nodes in own.integrals]
        self.row_count = sum(nodes.count for nodes in integrals)
        few = len(self.z) + sum(len(nodes.z) for nodes in integrals) < self.grid.size
        self.direct = quadrature.direct or (few and not block.exposures and not narrow)
        if not self.direct:
            self.point_weights = self.grid.project(self.log_l, self.z)
            self.point_weights += sum(self.grid.project(own.log_l, own.z, own.weight) for own in narrow)
            self.rows = {nodes: Rows(nodes, self.grid) for nodes in integrals}
        if block.exposures:
            weights = np.array(
                [sum(own.weights(self.grid) for own in same) for same in block.exposures.values()]
            )
            self.exposure_weights = np.vstack([weights, abs(weights)]).T

    def terms(self, values: Values, backend: Arrays, draws: int) -> tuple[Any, Any]:
        xp = backend.xp
        log_phi = partial(self.likelihood.log_phi, self.view, values, backend, rough=self.rough)
        if self.block.exposures or not self.direct:
            on_grid = log_phi(self.grid.log_l, self.grid.z).reshape((-1, self.grid.size))
            phi = xp.exp(on_grid)
            prepared = backend.prepare(phi) if self.row_count and not self.direct else None

        def integrate(nodes: Nodes) -> Any:
            if self.direct:
                return backend.integrate(log_phi, nodes, draws)
            return backend.multiply(self.rows[nodes], prepared)

        sources: Any = 0.0
        if not self.direct:
            sources = on_grid @ self.point_weights
        elif len(self.z):
            sources = backend.sum_over_points(log_phi, self.log_l, self.z, draws)
        for own in self.uncertain:
            each = self.likelihood.uncertain_terms(own, integrate, values, xp)
            sources = sources + own.repeats * each.sum(axis=1)
        if not self.block.exposures:
            return sources, 0.0
        factors = self.likelihood.exposure_factors(self.block, values, xp)
        counts = (phi @ self.exposure_weights).reshape((-1, 2, len(self.block.exposures)))
        totals = (counts * factors[:, None]).sum(axis=2)
        # Where φ is too steep for the grid, negative weights can cancel Λ, and a sampler would find that.
        return sources, xp.maximum(totals[:, 0], totals[:, 1] / 2)
