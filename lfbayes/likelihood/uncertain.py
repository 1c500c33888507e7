"""Sources with measurement errors, whose terms in the likelihood are integrals of φ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lfbayes.errors import blaming
from lfbayes.likelihood.nodes import Nodes, kernel_points, redshift_points, with_luminosities
from lfbayes.models.formula import Values
from lfbayes.numerics import LN10, Array
from lfbayes.surveys.catalogue import refuse_rows
from lfbayes.surveys.field import Field
from lfbayes.surveys.redshifts import gaussian_density

_MOST_PROXIES = 20_000
_PROXIES_EACH = 20
_MOST_WIDE = 1200
_NARROW = 0.12  # dex

# ln φ at points (log_l, z).
type Guide = Callable[[Array, Array], Array]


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

    @property
    def integrals(self) -> list[Nodes]:
        """All the integrals of φ that its terms need."""
        return [self.core] if self.stray is None else [self.core, self.stray]

    def terms(self, integrate: Callable[[Nodes], Any], settings: Values, xp: Any) -> Any:
        """Each source's term (draw, source), given the photo-z settings and a way to take `integrals`."""
        core = integrate(self.core)
        if self.kernel_z is not None:
            core = (core.reshape((-1, *self.kernel_z.shape)) * self.kernel(settings, xp)).sum(axis=-1)
        if self.stray is None:
            return core
        return core + settings["outliers"][:, None] * (integrate(self.stray) - core)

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
        exponent = pull * pull * (-0.5 / scatter**2) - xp.log(np.sqrt(2 * np.pi) * scatter)
        return xp.exp(exponent) * (1 / (1 + z))

    def proxies(self, log_phi: Guide | None = None) -> "Proxies":
        """A few points that show where these sources probably lie, under a typical φ or one that is known."""
        nodes = self._at_fiducial()
        if nodes.count > _MOST_PROXIES:
            nodes = nodes.only(np.linspace(0, nodes.count - 1, _MOST_PROXIES).astype(int))
        count = min(_PROXIES_EACH * nodes.count, _MOST_PROXIES)
        # With many points a source can be weighed again for any φ, and the typical one spreads them best.
        guide = _typical if log_phi is None or count == _PROXIES_EACH * nodes.count else log_phi
        total = np.cumsum(_posterior(nodes, guide).weight)
        positions = np.searchsorted(total, (np.arange(count) + 0.5) * total[-1] / count)
        chosen, repeats = np.unique(positions, return_counts=True)
        owner = np.unique(nodes.owner[chosen], return_inverse=True)[1]
        log_l, z = nodes.log_l[chosen], nodes.z[chosen]
        return Proxies(owner[-1] + 1, owner, log_l, z, repeats * len(self.rows) / count, guide(log_l, z))

    def simplified(self, total: int) -> tuple[Nodes, "Uncertain"]:
        """A cheap likeness at the fiducial photo-z settings.

        For a narrow integral, ln ∫ φ is close to the mean of ln φ over the points that come first. Of
        the wide ones, a thousand or so in a sample of `total` uncertain sources stand for all.
        """
        nodes = self._at_fiducial()
        typical = _posterior(nodes, _typical)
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

    def _at_fiducial(self) -> Nodes:
        """One integral for each source, with the fiducial photo-z settings put in."""
        nodes, settings = self.core, fiducial_settings(self.field)
        if self.kernel_z is not None:
            nodes = nodes.scaled(self.kernel(settings, np).ravel())
            nodes = nodes.regrouped(np.arange(nodes.count) // self.kernel_z.shape[1], len(self.rows))
        if self.stray is None:
            return nodes
        share = np.full(len(self.rows), settings["outliers"][0])
        return nodes.scaled(1 - share).joined(self.stray.scaled(share))


@dataclass(frozen=True, eq=False)
class Proxies(Nodes):
    """Points drawn from sources' posteriors under a φ whose ln there is `guide`. Weights count sources."""

    guide: Array

    def under(self, log_phi: Array) -> Array:
        """The weights (draw, point) under other φ, given its ln at the points."""
        return self.shares(log_phi - self.guide) * self.sum(self.weight)[self.owner]


def _typical(log_l: Array, z: Array) -> Array:
    """ln of φ ∝ 1/L."""
    return -LN10 * log_l


def _posterior(nodes: Nodes, log_phi: Guide) -> Nodes:
    """The nodes weighted by their chance under a φ."""
    return replace(nodes, weight=nodes.shares(log_phi(nodes.log_l, nodes.z)))


def fiducial_settings(field: Field) -> dict[str, Array]:
    """A survey's fiducial photo-z settings, as a batch of one."""
    return {name: np.array([value]) for name, value in field.sources.redshifts.fiducial.items()}


def integrated(field: Field, rows: Array, fineness: float) -> list[Uncertain]:
    """Rows that have errors: those whose errors are known, and those with free photo-z settings."""
    redshifts, found = field.sources.redshifts, []
    free = redshifts.photometric[rows] & bool(field.survey.photo_z.free)
    if len(fixed := rows[~free]):
        found.append(
            Uncertain(field, fixed, _integrals(field, fixed, fineness, redshifts.fiducial["outliers"]))
        )
    if free.any():
        found.append(_with_free_settings(field, rows[free], fineness))
    return [_normalised(sources) for sources in found]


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
    total = sources.terms(lambda nodes: nodes.sum(nodes.weight)[None], fiducial_settings(own), np)[0]
    impossible = np.isin(np.arange(len(own.sources)), sources.rows[~(total > 0)])
    problem = "cannot have been selected at any redshift that it may have. Check that, and the selection."
    with blaming(f"Survey {own.name!r}"):
        refuse_rows(own.sources.table, impossible, problem)
    core = core.scaled(np.repeat(1 / total, core.count // len(total)))
    return Uncertain(own, sources.rows, core, sources.kernel_z, stray and stray.scaled(1 / total))
