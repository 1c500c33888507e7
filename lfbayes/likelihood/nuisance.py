"""Parameters that describe the surveys and the spectra rather than φ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.optimize import minimize

from lfbayes.models.formula import Tensor, Values
from lfbayes.models.priors import Larger, Ordered, Prior, Uniform
from lfbayes.numerics import LN10, Array
from lfbayes.surveys.measurement import PHOTO_Z_SETTINGS
from lfbayes.surveys.redshifts import gaussian_density
from lfbayes.surveys.sample import Sample

_INDEX_SCATTER = Uniform(0.01, 0.8)
_ONE_INDEX_COMPONENT: dict[str, Prior] = {
    "spectral_index_mean": Uniform(-2, 1),
    "spectral_index_scatter": _INDEX_SCATTER,
}
_TWO_INDEX_COMPONENTS: dict[str, Prior] = {
    "spectral_index_mean": Ordered(-2, 1, "flat_mean"),
    "spectral_index_scatter": Uniform(0.05, 0.8),
    "flat_fraction": Uniform(0, 1),
    "flat_mean": Larger(-2, 1),
    "flat_scatter": Uniform(0.05, 0.8),
}
INDEX_PARAMETERS = tuple(_TWO_INDEX_COMPONENTS)
_INDEX_NODES = 22  # on each side of the mean


@dataclass(frozen=True)
class UniformEach(Prior):
    """Uniform, with each survey's own bounds."""

    lower: list[float]
    upper: list[float]

    def declare(self, name: str, earlier: Values, dims: tuple[str, ...]) -> Tensor:
        return pm.Uniform(name, np.array(self.lower), np.array(self.upper), dims=dims)

    @property
    def bounds(self) -> Any:
        return np.array(self.lower), np.array(self.upper)

    def __str__(self) -> str:
        return ", ".join(str(Uniform(*pair)) for pair in zip(self.lower, self.upper, strict=True))


@dataclass(frozen=True)
class LogFactors(Prior):
    """log10 of a factor for each survey, whose ln has a stated σ or, where that is None, `field_scatter`.

    The factors have a mean of 1 if `unit_mean`, and otherwise a median of 1.
    """

    sigmas: list[float | None]
    unit_mean: bool

    @property
    def needs(self) -> tuple[str, ...]:
        return ("field_scatter",) if None in self.sigmas else ()

    def declare(self, name: str, earlier: Values, dims: tuple[str, ...]) -> Tensor:
        sigma = pt.as_tensor(np.array([value or 0.0 for value in self.sigmas]))
        if self.needs:
            sigma = sigma + earlier["field_scatter"] * np.array(
                [value is None for value in self.sigmas], float
            )
        return pm.Normal(name, -0.5 * self.unit_mean * sigma**2 / LN10, sigma / LN10, dims=dims)

    def __str__(self) -> str:
        sigmas = dict.fromkeys("field_scatter" if value is None else f"{value:g}" for value in self.sigmas)
        return f"log10 of a log-normal factor with σ = {', '.join(sigmas)}"


def nuisance_parameters(sample: Sample) -> tuple[dict[str, Prior], dict[str, list[str]]]:
    """The default priors of a sample's nuisance parameters, and the surveys that each vector runs over."""
    priors: dict[str, Prior] = {}
    surveys: dict[str, list[str]] = {}
    if any(field.has_indices for field in sample.fields):
        priors |= _ONE_INDEX_COMPONENT if index_components(sample) == 1 else _TWO_INDEX_COMPONENTS
    for setting in PHOTO_Z_SETTINGS:
        if free := {s.name: s.photo_z.free[setting] for s in sample.surveys if setting in s.photo_z.free}:
            surveys[f"photo_z_{setting}"] = list(free)
            priors[f"photo_z_{setting}"] = UniformEach(*np.transpose(list(free.values())).tolist())
    if variances := {s.name: s.cosmic_variance for s in sample.surveys if s.cosmic_variance}:
        sigmas = [None if isinstance(value, str) else value for value in variances.values()]
        if None in sigmas:
            priors["field_scatter"] = Uniform(0, 0.5)
        surveys["log_density_factor"], priors["log_density_factor"] = (
            list(variances),
            LogFactors(sigmas, True),
        )
    if errors := {s.name: s.flux_scale_error for s in sample.surveys if s.flux_scale_error}:
        surveys["log_flux_scale"], priors["log_flux_scale"] = (
            list(errors),
            LogFactors([*errors.values()], False),
        )
    return priors, surveys


def measured_indices(sample: Sample) -> list[Array]:
    """The spectral indices of each survey's sources in use, where they are known."""
    indices = [field.sources.spectral_index for field in sample.fields if field.has_indices]
    return [own[np.isfinite(own)] for own in indices]


def index_components(sample: Sample) -> int:
    """How many Gaussians the spectral indices need, by BIC unless the sample states it."""
    if sample.index_components != "auto":
        return sample.index_components
    # Selection shifts each survey's indices, which must not pass for a second population.
    indices = np.concatenate([[], *(own - np.median(own) for own in measured_indices(sample) if len(own))])
    indices = np.sort(indices)[:: len(indices) // 5000 + 1]
    if len(indices) < 30 or (spread := indices.std()) < 0.05:
        return 1

    def misfit(point: Array) -> float:
        share, mean, scatter, other_mean, other_scatter = point
        density = share * gaussian_density(indices, mean, scatter, 0)
        density += (1 - share) * gaussian_density(indices, other_mean, other_scatter, 0)
        return float(-np.log(density + 1e-300).sum())

    bounds = [(0.02, 0.98), *[(-2, 2), (0.05, 1)] * 2]
    starts = [[0.7, 0, spread / 2, spread, spread], [0.5, -spread, spread / 2, spread, spread / 2]]
    two = min(minimize(misfit, start, bounds=bounds).fun for start in starts)
    one = misfit(np.array([1, *[indices.mean(), spread] * 2]))
    return 2 if one - two > 1.5 * np.log(len(indices)) else 1


def index_mixture(values: Values) -> list[tuple[Any, Any, Any]]:
    """The (share, mean, scatter) of each Gaussian in the distribution of spectral indices."""
    steep = values["spectral_index_mean"], values["spectral_index_scatter"]
    if "flat_fraction" not in values:
        return [(1 + 0 * steep[0], *steep)]
    flat = values["flat_fraction"]
    return [(1 - flat, *steep), (flat, values["flat_mean"], values["flat_scatter"])]


def index_density(indices: Array, values: Values, xp: Any) -> Any:
    """p(α) at fixed luminosity and redshift, as (draw, index)."""
    return sum(
        share[:, None] * gaussian_density(indices, mean[:, None], scatter[:, None], 0, xp)
        for share, mean, scatter in index_mixture(values)
    )


def index_nodes(sample: Sample, fineness: float) -> Array:
    """Evenly spaced indices over which the expected number is averaged.

    The trapezium rule is exact to 1e-4 for a Gaussian as narrow as 0.7 steps.
    """
    indices = np.concatenate(measured_indices(sample))
    centre, step = (
        (indices.mean(), np.clip(indices.std() / 2, 0.01, 0.125)) if len(indices) > 20 else (-0.5, 0.125)
    )
    count = round(_INDEX_NODES * fineness)
    return np.asarray(centre + np.arange(-count, count + 1) * step / fineness)


def index_shares(nodes: Array, values: Values, xp: Any) -> Any:
    """The weight of each node, as (draw, node). They sum to one however narrow the distribution is."""
    shares = 0
    for share, mean, scatter in index_mixture(values):
        exponent = -0.5 * ((nodes - mean[:, None]) / scatter[:, None]) ** 2
        bells = xp.exp(exponent - exponent.max(axis=1, keepdims=True))
        shares = shares + share[:, None] * bells / bells.sum(axis=1, keepdims=True)
    return shares
