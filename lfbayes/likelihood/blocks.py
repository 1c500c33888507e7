"""A sample's sources and exposures, gathered by the φ that they see."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lfbayes.errors import InputError
from lfbayes.likelihood.exposure import Exposure
from lfbayes.likelihood.nodes import (
    Nodes,
    kernel_points,
    redshift_points,
    with_luminosities,
)
from lfbayes.likelihood.nuisance import index_nodes
from lfbayes.likelihood.parameters import Parameters
from lfbayes.models.formula import Values
from lfbayes.numerics import LN10, Array
from lfbayes.surveys.bands import Radio
from lfbayes.surveys.catalogue import refuse_rows
from lfbayes.surveys.field import Field
from lfbayes.surveys.redshifts import Kind, gaussian_density
from lfbayes.surveys.sample import Sample

_MOST_PROXIES = 20_000
_MOST_WIDE = 1200
_NARROW = 0.12  # dex


class View(NamedTuple):
    """Which φ a source sees.

    Attributes:
        group: Its group.
        flux_scale: Its survey's place among those with an uncertain flux scale, which shifts φ.
        unindexed: If it lacks a spectral index, its band: φ is then averaged over the index.
    """

    group: int
    flux_scale: int | None = None
    unindexed: Radio | None = None


@dataclass(frozen=True, eq=False)
class Uncertain:
    """Sources of one survey whose term is an integral, normalised at the fiducial photo-z settings.

    Attributes:
        rows: Their positions among the survey's sources in use.
        core: An integral for each source or, with `kernel_z`, for each of those redshifts.
        kernel_z: With a free bias or scatter, the redshifts (source, point) at which ℓ is applied.
        stray: With a free outlier fraction, each source's integral if it is an outlier.
        repeats: How many sources each stands for.
    """

    field: Field
    rows: Array
    core: Nodes
    kernel_z: Array | None = None
    stray: Nodes | None = None
    repeats: float = 1.0

    def combine(self, core: Any, stray: Any, settings: Values, xp: Any) -> Any:
        """Each source's term (draw, source), from its integrals of φ and the photo-z settings."""
        if self.kernel_z is not None:
            core = (core.reshape((-1, *self.kernel_z.shape)) * self.kernel(settings, xp)).sum(axis=-1)
        if self.stray is None:
            return core
        return core + settings["outliers"][:, None] * (stray - core)

    def kernel(self, settings: Values, xp: Any) -> Any:
        """ℓ at `kernel_z`, as (draw, source, point)."""
        redshifts, z = self.field.sources.redshifts, self.kernel_z
        assert z is not None
        bias, measured = settings["bias"][:, None, None], redshifts.best[self.rows, None]
        if "scatter" not in self.field.survey.photo_z.free:
            return gaussian_density(measured, z, redshifts.sigma(self.rows[:, None], z), bias, xp)
        # Working in (measured − z)/(1+z) leaves only two passes over the large array before the exp.
        scatter = settings["scatter"][:, None, None]
        pull = (measured - z) / (1 + z) - bias
        return xp.exp(pull * pull * (-0.5 / scatter**2) - xp.log(np.sqrt(2 * np.pi) * scatter)) * (
            1 / (1 + z)
        )

    @property
    def fiducial(self) -> dict[str, Array]:
        """The fiducial photo-z settings, as a batch of one."""
        return {name: np.array([value]) for name, value in self.field.sources.redshifts.fiducial.items()}

    @cached_property
    def proxies(self) -> tuple[Array, Array, Array]:
        """The log_l, z and weight of a few points that show where these sources probably lie."""
        nodes = _typical_posterior(self.at(self.fiducial))
        total = np.cumsum(nodes.weight)
        count = min(20 * nodes.count, _MOST_PROXIES)
        chosen = np.searchsorted(total, (np.arange(count) + 0.5) * total[-1] / count)
        return nodes.log_l[chosen], nodes.z[chosen], np.full(count, nodes.count / count)

    def simplified(self, total: int) -> tuple[Nodes, "Uncertain"]:
        """A cheap likeness at the fiducial photo-z settings.

        For a narrow integral, ln ∫ φ is close to the mean of ln φ over the points that come first. Of
        the wide ones, a thousand or so in a sample of `total` uncertain sources stand for all.
        """
        nodes = self.at(self.fiducial)
        typical = _typical_posterior(nodes)
        mean = typical.sum(typical.weight * typical.log_l)
        variance = typical.sum(typical.weight * (typical.log_l - mean[typical.owner]) ** 2)
        narrow = variance < _NARROW**2
        wide = np.flatnonzero(~narrow)
        stride = max(len(wide) // max(_MOST_WIDE * len(self.rows) // total, 100), 1)
        kept = wide[np.argsort(mean[wide])][stride // 2 :: stride]
        kept.sort()
        likeness = Uncertain(
            self.field, self.rows[kept], nodes.only(kept), repeats=len(wide) / max(len(kept), 1)
        )
        return typical.only(np.flatnonzero(narrow)), likeness

    def at(self, settings: Values) -> Nodes:
        """One integral for each source, with the photo-z settings of a batch of one put in."""
        nodes = self.core
        if self.kernel_z is not None:
            nodes = nodes.scaled(self.kernel(settings, np).ravel())
            nodes = nodes.regrouped(np.arange(nodes.count) // self.kernel_z.shape[1], len(self.rows))
        if self.stray is None:
            return nodes
        share = np.full(len(self.rows), settings["outliers"][0])
        return nodes.scaled(1 - share).joined(self.stray.scaled(share))


def _typical_posterior(nodes: Nodes) -> Nodes:
    """The nodes weighted by their chance under a typical φ ∝ 1/L."""
    weighted = replace(nodes, weight=nodes.weight * np.exp(-LN10 * (nodes.log_l - nodes.log_l.min())))
    return weighted.scaled(1 / weighted.sum(weighted.weight))


@dataclass(eq=False)
class Block:
    """All that sees one φ.

    Attributes:
        points: The (log_l, z) of exact sources, survey by survey.
        exposures: By (place among the density factors, place among the index nodes), −1 for none.
    """

    points: list[tuple[Array, Array]] = field(default_factory=list)
    uncertain: list[Uncertain] = field(default_factory=list)
    exposures: dict[tuple[int, int], list[Exposure]] = field(default_factory=dict)

    @cached_property
    def simplified(self) -> tuple[list[Nodes], list[Uncertain]]:
        """Its uncertain sources as weighted points and a few integrals. See `Uncertain.simplified`."""
        total = sum(len(own.rows) for own in self.uncertain)
        pairs = [own.simplified(total) for own in self.uncertain]
        return [narrow for narrow, _ in pairs], [wide for _, wide in pairs if len(wide.rows)]

    @cached_property
    def exact(self) -> tuple[Array, Array]:
        """The log_l and z of all its exact sources."""
        log_l, z = zip(*self.points, strict=True)
        return np.concatenate(log_l), np.concatenate(z)


def gather(sample: Sample, parameters: Parameters, fineness: float) -> dict[View, Block]:
    """The blocks of a sample, at a fineness of quadrature."""
    blocks: dict[View, Block] = {}
    # The selection is resolved to a fixed fraction of the expected number, which must shrink as that grows.
    exposure_fineness = fineness * max(1, len(sample) / 1e4) ** 0.25
    indices = index_nodes(sample, fineness) if "spectral_index_mean" in parameters.priors else np.empty(0)
    for group, part in enumerate(sample.groups.values() or [sample]):
        for own, whole in zip(part.fields, sample.fields, strict=True):
            view = View(group, place(parameters, "log_flux_scale", own.name))
            block = blocks.setdefault(view, Block())
            density = place(parameters, "log_density_factor", own.name)
            for node, index in enumerate(indices) if whole.has_indices else [(-1, np.nan)]:
                # All groups have the survey's exposure, with the noise that all its sources show.
                exposure = Exposure(whole, exposure_fineness, index)
                block.exposures.setdefault((-1 if density is None else density, node), []).append(exposure)
            unindexed = np.isnan(own.sources.spectral_index) & whole.has_indices
            _add_sources(block, own, np.flatnonzero(~unindexed), fineness)
            if unindexed.any():
                assert isinstance(own.survey.band, Radio)
                block = blocks.setdefault(view._replace(unindexed=own.survey.band), Block())
                _add_sources(block, own, np.flatnonzero(unindexed), fineness)
    return blocks


def place(parameters: Parameters, name: str, survey: str) -> int | None:
    """Where a survey's value is in a vector of nuisance parameters, if it has one."""
    surveys = parameters.coords.get(f"{name}_survey", [])
    return surveys.index(survey) if survey in surveys else None


def _add_sources(block: Block, own: Field, rows: Array, fineness: float) -> None:
    sources, redshifts = own.sources, own.sources.redshifts
    exact = (redshifts.kind[rows] == Kind.EXACT) & (sources.flux_error[rows] == 0)
    block.points.append((sources.log_l[rows[exact]], sources.z[rows[exact]]))
    free = redshifts.photometric[rows] & bool(own.survey.photo_z.free)
    if len(fixed := rows[~exact & ~free]):
        nodes = _integrals(own, fixed, fineness, redshifts.fiducial["outliers"])
        block.uncertain.append(_normalised(Uncertain(own, fixed, nodes)))
    if free.any():
        block.uncertain.append(_normalised(_with_free_settings(own, rows[free], fineness)))


def _integrals(own: Field, rows: Array, fineness: float, outliers: float) -> Nodes:
    points = redshift_points(own, rows, fineness, outliers)
    return with_luminosities(own, rows, points, fineness).regrouped(points[0], len(rows))


def _with_free_settings(own: Field, rows: Array, fineness: float) -> Uncertain:
    photo_z = own.survey.photo_z
    stray = _integrals(own, rows, fineness, 1) if photo_z.outliers != 0 else None
    if set(photo_z.free) == {"outliers"}:
        return Uncertain(own, rows, _integrals(own, rows, fineness, 0), None, stray)
    z, weight = kernel_points(own, rows, fineness)
    points = np.repeat(np.arange(len(rows)), z.shape[1]), z.ravel(), weight.ravel()
    return Uncertain(own, rows, with_luminosities(own, rows, points, fineness), z, stray)


def _normalised(sources: Uncertain) -> Uncertain:
    """Divide each term by its value for φ = 1, so that it tends to φ as the errors vanish."""
    own, core, stray = sources.field, sources.core, sources.stray
    masses = [None if nodes is None else nodes.sum(nodes.weight)[None] for nodes in (core, stray)]
    total = sources.combine(masses[0], masses[1], sources.fiducial, np)[0]
    try:
        impossible = np.isin(np.arange(len(own.sources)), sources.rows[~(total > 0)])
        refuse_rows(
            own.sources.table, impossible, "cannot have been selected at any redshift that it may have."
        )
    except InputError as error:
        raise InputError(f"Survey {own.name!r}: {error} Check its redshift and the selection.") from None
    core = core.scaled(np.repeat(1 / total, core.count // len(total)))
    return Uncertain(own, sources.rows, core, sources.kernel_z, stray and stray.scaled(1 / total))
