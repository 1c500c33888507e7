"""The Poisson-process likelihood: ln 𝓛 = Σ ln φ(sources) − Λ."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lfbayes.errors import InputError
from lfbayes.likelihood.backends import ARRAYS, Arrays
from lfbayes.likelihood.blocks import Block, Uncertain, View, gather, place
from lfbayes.likelihood.exposure import Exposure
from lfbayes.likelihood.grid import Grid
from lfbayes.likelihood.nodes import Nodes, uniform_density
from lfbayes.likelihood.nuisance import (
    index_density,
    index_mixture,
    index_nodes,
    index_shares,
    measured_indices,
)
from lfbayes.likelihood.parameters import Parameters
from lfbayes.likelihood.rows import Rows
from lfbayes.models.formula import Values
from lfbayes.numerics import LN10, Array, chunks
from lfbayes.surveys.field import Field
from lfbayes.surveys.redshifts import gaussian_density
from lfbayes.surveys.sample import Sample

_TINY = 1e-300
_VALUES_AT_ONCE = 200_000


class Likelihood:
    """A sample and a model, with the sources' own integrals resolved at some fineness."""

    def __init__(self, sample: Sample, parameters: Parameters, fineness: float = 1) -> None:
        if bare := [survey.name for survey in sample.surveys if survey.catalogue is None]:
            raise InputError(
                f"These surveys have no catalogue: {', '.join(bare)}. Give each one, leave them out with "
                "sample.without(...), or draw a mock with lfbayes.simulate."
            )
        self.sample, self.parameters, self.fineness = sample, parameters, fineness

    @cached_property
    def blocks(self) -> dict[View, Block]:
        """The sources and exposures, by the φ that they see."""
        return gather(self.sample, self.parameters, self.fineness)

    @property
    def has_integrals(self) -> bool:
        """Whether anything is integrated over measurement errors or spectral indices."""
        return "spectral_index_mean" in self.parameters.priors or any(
            b.uncertain for b in self.blocks.values()
        )

    @cached_property
    def typical_exposures(self) -> list[Exposure]:
        """Each survey's exposure at its own spectral index, which is enough to judge a grid."""
        return [Exposure(field, 0.5) for field in self.sample.fields]

    @cached_property
    def finer(self) -> "Likelihood":
        """The same likelihood, resolved twice as finely."""
        return Likelihood(self.sample, self.parameters, 2 * self.fineness)

    def log_phi(self, view: View, values: Values, backend: Arrays, log_l: Any, z: Array) -> Any:
        """ln φ (draw, n, m) as a view sees it, at the luminosities that its catalogues imply."""
        own = self.parameters.of_group(values, view.group)
        evaluate = partial(backend.log_phi, self.parameters.model.formula, own)
        if view.flux_scale is not None:
            log_l = log_l - values["log_flux_scale"][:, view.flux_scale, None, None]
        if (band := view.unindexed) is None:
            return evaluate(log_l, z)
        lever, xp = band.lever(z, self.sample.reference), backend.xp
        pulls, weights = np.polynomial.hermite_e.hermegauss(round(3 + 4 * self.fineness))
        phi = _TINY
        for share, mean, scatter in index_mixture(values):
            for pull, weight in zip(pulls, weights / weights.sum(), strict=True):
                shift = (mean + pull * scatter - band.spectral_index)[:, None, None] * lever
                phi = phi + (weight * share)[:, None, None] * xp.exp(evaluate(log_l + shift, z))
        return xp.log(phi)

    def photo_z_settings(self, field: Field, values: Values) -> dict[str, Any]:
        """A survey's bias, scatter and outlier fraction, each with a draw axis."""
        settings = {name: np.array([value]) for name, value in field.sources.redshifts.fiducial.items()}
        for name in field.survey.photo_z.free:
            settings[name] = values[f"photo_z_{name}"][
                :, place(self.parameters, f"photo_z_{name}", field.name)
            ]
        return settings

    def terms_without_phi(self, values: Values, xp: Any) -> Any:
        """The sources' terms from measured indices, calibrating redshifts and density factors."""
        total: Any = 0.0
        if "spectral_index_mean" in values:
            indices, counts = self._distinct_indices
            total = total + xp.log(index_density(indices, values, xp) + _TINY) @ counts
        if "log_density_factor" in values:
            counts = [len(field.sources) for field in self.sample.fields if field.survey.cosmic_variance]
            total = total + values["log_density_factor"] @ (LN10 * np.array(counts))
        for field in self.sample.fields:
            if field.survey.photo_z.free and len(field.sources.redshifts.calibrators[0]):
                measured, true, sigma = field.sources.redshifts.calibrators
                bias, scatter, outliers = (
                    value[:, None] for value in self.photo_z_settings(field, values).values()
                )
                sigma = sigma if field.survey.photo_z.scatter is None else scatter * (1 + true)
                core = gaussian_density(measured, true, sigma, bias, xp)
                density = (1 - outliers) * core + outliers * uniform_density(measured, field)
                total = total + xp.log(density + _TINY).sum(axis=1)
        return total

    @cached_property
    def _distinct_indices(self) -> tuple[Array, Array]:
        indices, counts = np.unique(np.concatenate(measured_indices(self.sample)), return_counts=True)
        return indices, counts.astype(float)

    @cached_property
    def _index_nodes(self) -> Array:
        return index_nodes(self.sample, self.fineness)

    def exposure_factors(self, block: Block, values: Values, xp: Any) -> Any:
        """What multiplies each of a block's exposures, as (draw, exposure)."""
        density, node = np.transpose(list(block.exposures))
        factors: Any = np.ones((1, len(node)))
        if np.any(density >= 0):
            factors = xp.exp(values["log_density_factor"][:, density] * (LN10 * (density >= 0)))
        if np.any(node >= 0):
            factors = factors * (
                index_shares(self._index_nodes, values, xp)[:, node] * (node >= 0) + (node < 0)
            )
        return factors


@dataclass(frozen=True, eq=False)
class Quadrature:
    """One way to compute a likelihood.

    Attributes:
        grid: Where φ is evaluated for the expected number.
        direct: Evaluate φ at each source's own points, and not through the grid.
        frozen: Hold the free photo-z settings at their fiducial values in the sources' integrals. That
            is not the likelihood, but it is close and cheap enough to steer a sampler.
    """

    likelihood: Likelihood
    grid: Grid
    direct: bool = False
    frozen: bool = False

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
        size = np.clip(4e6 / rows, 8, 64) if rows else max(8, _VALUES_AT_ONCE / self.grid.size)
        sources, expected = np.empty((2, draws))
        with np.errstate(all="ignore"):
            for part in chunks(draws, size):
                batch = {name: value[part] for name, value in values.items()}
                sources[part], expected[part] = self.terms(batch, ARRAYS, part.stop - part.start)
        return sources, expected


class _BlockSum:
    """One block's share of the likelihood, with its weights worked out."""

    def __init__(self, quadrature: Quadrature, view: View, block: Block) -> None:
        self.likelihood, self.grid, self.view, self.block = (
            quadrature.likelihood,
            quadrature.grid,
            view,
            block,
        )
        self.uncertain = block.uncertain
        if quadrature.frozen:
            self.uncertain = [Uncertain(own.field, own.rows, own.at(own.fiducial)) for own in block.uncertain]
        integrals = [nodes for own in self.uncertain for nodes in (own.core, own.stray) if nodes is not None]
        self.row_count = sum(nodes.count for nodes in integrals)
        self.log_l, self.z = block.exact
        few = len(self.z) + sum(len(nodes.z) for nodes in integrals) < self.grid.size
        self.direct = quadrature.direct or (few and not block.exposures)
        if not self.direct:
            self.point_weights = self.grid.project(self.log_l, self.z)
            self.rows = {nodes: Rows(nodes, self.grid) for nodes in integrals}
        if block.exposures:
            weights = np.array(
                [sum(own.weights(self.grid) for own in same) for same in block.exposures.values()]
            )
            self.exposure_weights = np.vstack([weights, abs(weights)]).T

    def terms(self, values: Values, backend: Arrays, draws: int) -> tuple[Any, Any]:
        xp, log_phi = backend.xp, partial(self.likelihood.log_phi, self.view, values, backend)
        if self.block.exposures or not self.direct:
            on_grid = log_phi(self.grid.log_l, self.grid.z).reshape((-1, self.grid.size))
            phi = xp.exp(on_grid)

        def integrate(nodes: Nodes | None) -> Any:
            if nodes is None:
                return None
            return (
                backend.integrate(log_phi, nodes, draws)
                if self.direct
                else backend.multiply(self.rows[nodes], phi)
            )

        sources: Any = 0.0
        if len(self.z):
            direct = partial(backend.sum_over_points, log_phi, self.log_l, self.z, draws)
            sources = direct() if self.direct else on_grid @ self.point_weights
        for own in self.uncertain:
            settings = self.likelihood.photo_z_settings(own.field, values)
            each = own.combine(integrate(own.core), integrate(own.stray), settings, xp)
            sources = sources + xp.log(xp.maximum(each, _TINY)).sum(axis=1)
        if not self.block.exposures:
            return sources, 0.0
        factors = self.likelihood.exposure_factors(self.block, values, xp)
        counts = (phi @ self.exposure_weights).reshape((-1, 2, len(self.block.exposures)))
        signed, unsigned = (counts * factors[:, None]).sum(axis=2).T
        # Where φ is too steep for the grid, negative weights can cancel Λ, and a sampler would find that.
        return sources, xp.maximum(signed, unsigned / 2)
