"""The Poisson-process likelihood: ln 𝓛 = Σ ln φ(sources) − Λ."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from lfbayes.likelihood.backends import ARRAYS, Arrays
from lfbayes.likelihood.blocks import Block, View, gather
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
from lfbayes.likelihood.uncertain import Proxies, Uncertain, fiducial_settings
from lfbayes.models.formula import Values
from lfbayes.numerics import LN10, Array
from lfbayes.surveys.bands import Radio
from lfbayes.surveys.field import Field
from lfbayes.surveys.redshifts import gaussian_density
from lfbayes.surveys.sample import Sample, require_catalogues

TINY = 1e-300
_gauss_hermite = cache(np.polynomial.hermite_e.hermegauss)


class Likelihood:
    """A sample and a model, with the sources' own integrals resolved at some fineness."""

    def __init__(self, sample: Sample, parameters: Parameters, fineness: float = 1) -> None:
        require_catalogues(sample)
        self.sample, self.parameters, self.fineness = sample, parameters, fineness

    @cached_property
    def blocks(self) -> dict[View, Block]:
        """The sources and exposures, by the φ that they see."""
        return gather(self.sample, self.parameters, self.fineness)

    @property
    def has_integrals(self) -> bool:
        """Whether anything is integrated over measurement errors or spectral indices."""
        uncertain = any(block.uncertain for block in self.blocks.values())
        return uncertain or "spectral_index_mean" in self.parameters.priors

    @cached_property
    def _typical_exposures(self) -> list[Exposure]:
        return [Exposure(field, 0.5) for field in self.sample.fields]

    def typical_exposure(self, grid: Grid) -> Array:
        """Weights for Λ that ignore the nuisance parameters: enough to judge a grid or to guide a sampler."""
        return np.sum([own.weights(grid) for own in self._typical_exposures], axis=0)

    def exact_weights(self, group: int, grid: Grid) -> Array:
        """The weights of a group's exact sources."""
        return np.sum([grid.project(*block.exact) for block in self._blocks_of(group)], axis=0)

    def proxies(self, group: int, values: Values | None = None) -> list[Proxies]:
        """Stand-ins for a group's uncertain sources, guided by the first of any draws."""
        first = {name: value[:1] for name, value in (values or {}).items()}

        def guide(log_l: Array, z: Array) -> Array:
            return np.ravel(self.log_phi(View(group), first, ARRAYS, log_l[None], z[None]))

        uncertain = [own for block in self._blocks_of(group) for own in block.uncertain]
        return [own.proxies(guide if values else None) for own in uncertain]

    def _blocks_of(self, group: int) -> list[Block]:
        return [block for view, block in self.blocks.items() if view.group == group]

    @cached_property
    def finer(self) -> "Likelihood":
        """The same likelihood, resolved twice as finely."""
        return Likelihood(self.sample, self.parameters, 2 * self.fineness)

    def log_phi(
        self, view: View, values: Values, backend: Arrays, log_l: Any, z: Array, rough: bool = False
    ) -> Any:
        """ln φ (draw, n, m) as a view sees it, at the luminosities that its catalogues imply.

        With `rough`, an average over spectral indices has only two points for each Gaussian.
        """
        own = self.parameters.of_group(values, view.group)
        evaluate = partial(backend.log_phi, self.parameters.model.formula, own)
        if view.flux_scale is not None:
            log_l = log_l - values["log_flux_scale"][:, view.flux_scale, None, None]
        if (band := view.unindexed) is None:
            return evaluate(log_l, z)
        lever, xp = band.lever(z, self.sample.reference), backend.xp
        pulls, weights = _gauss_hermite(2) if rough else self._index_rule(band)
        phi = TINY
        for share, mean, scatter in index_mixture(values):
            for pull, weight in zip(pulls, weights / weights.sum(), strict=True):
                shift = (mean + pull * scatter - band.spectral_index)[:, None, None] * lever
                phi = phi + (weight * share)[:, None, None] * xp.exp(evaluate(log_l + shift, z))
        return xp.log(phi)

    def _index_rule(self, band: Radio) -> tuple[Array, Array]:
        """Points in standard deviations, and their weights, for an average over a Gaussian of indices."""
        if not any(along_l for along_l, _ in self.parameters.model.formula.kinks):
            return _gauss_hermite(round(3 + 4 * self.fineness))
        # Across a kink only the spacing counts, and it matters the more the further an index moves log L.
        lever = abs(band.lever(np.array(1.0), self.sample.reference)) + 0.1
        pulls = np.linspace(-1, 1, 2 * round(self.fineness * (3 + 10 * lever)) + 1) * (4 + 1.5 * lever)
        return pulls, np.exp(-0.5 * pulls**2)

    def _photo_z_settings(self, field: Field, values: Values) -> dict[str, Any]:
        """A survey's bias, scatter and outlier fraction, each with a draw axis."""
        settings = fiducial_settings(field)
        for setting in field.survey.photo_z.free:
            name = f"photo_z_{setting}"
            settings[setting] = values[name][:, self.parameters.place(name, field.name)]
        return settings

    def uncertain_terms(
        self, sources: Uncertain, integrate: Callable[[Nodes], Any], values: Values, xp: Any
    ) -> Any:
        """ln of each source's term, as (draw, source)."""
        terms = sources.terms(integrate, self._photo_z_settings(sources.field, values), xp)
        return xp.log(xp.maximum(terms, TINY))

    def terms_without_phi(self, values: Values, xp: Any) -> Any:
        """The sources' terms from measured indices, calibrating redshifts and density factors."""
        total: Any = 0.0
        if "spectral_index_mean" in values:
            indices, counts = self._distinct_indices
            total = total + xp.log(index_density(indices, values, xp) + TINY) @ counts
        if "log_density_factor" in values:
            sizes = [len(field.sources) for field in self.sample.fields if field.survey.cosmic_variance]
            total = total + values["log_density_factor"] @ (LN10 * np.array(sizes))
        for field in self.sample.fields:
            if field.survey.photo_z.free and len(field.sources.redshifts.calibrators[0]):
                measured, true, sigma = field.sources.redshifts.calibrators
                bias, scatter, outliers = (
                    value[:, None] for value in self._photo_z_settings(field, values).values()
                )
                sigma = sigma if field.survey.photo_z.scatter is None else scatter * (1 + true)
                core = gaussian_density(measured, true, sigma, bias, xp)
                density = (1 - outliers) * core + outliers * uniform_density(measured, field)
                total = total + xp.log(density + TINY).sum(axis=1)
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
            shares = index_shares(self._index_nodes, values, xp)[:, node]
            factors = factors * (shares * (node >= 0) + (node < 0))
        return factors
