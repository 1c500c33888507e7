"""The effective area of a survey for a source of known true properties."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from lfbayes.numerics import Array, Range
from lfbayes.surveys.catalogue import values
from lfbayes.surveys.redshifts import Redshifts
from lfbayes.surveys.selection import (
    ROUNDING,
    FluxCurve,
    RedshiftCompleteness,
    RedshiftWindows,
    tightest_limits,
)
from lfbayes.surveys.survey import Survey

_REPRESENTATIVES = 16
_NOISE_KNOTS = np.arange(-8, 6.1, 0.5)


@dataclass(frozen=True, eq=False)
class Detection:
    """A survey's selection, with its cuts on measured values turned into chances for true ones.

    `redshifts` holds the rows in use, whose errors stand for those of the whole population.
    """

    survey: Survey
    area: float
    z_range: Range
    redshifts: Redshifts | None = None

    def __call__(self, x: Array, log_l: Array, z: Array) -> Array:
        """The effective area in steradians, at true log flux `x`, `log_l` and `z`."""
        area = self.area * self.flux_chance(x) * self.position_chance(log_l, z)
        return np.broadcast_to(area, np.broadcast_shapes(np.shape(x), np.shape(log_l), np.shape(z)))

    def position_chance(self, log_l: Any, z: Array) -> Array:
        """The product of the parts that do not depend on flux."""
        chance = np.ones(np.shape(z))
        for part in self.survey.selection:
            if isinstance(part, RedshiftWindows):
                chance = chance * self._window_chance(part, z)
            elif part.on_true_position:
                chance = chance * part(z, log_l, z)
        return chance

    def source_weight(self, log_l: Array, z: Array, measured: Array) -> Array:
        """The selection that stays inside a source's integral over redshift.

        `measured` is False for a source with no redshift, or only a lower limit.
        """
        weight = np.ones(np.shape(z))
        for part in self.survey.selection:
            if isinstance(part, RedshiftWindows):
                weight *= np.where(measured, 1, part(z, log_l, z))
            elif isinstance(part, RedshiftCompleteness) and part.missing == "keep":
                weight *= np.where(measured, part(z, log_l, z), 1 - part(z, log_l, z))
            elif part.on_true_position:
                weight *= part(z, log_l, z)
        return weight

    @cached_property
    def limits(self) -> Range:
        """The tightest flux limits, in log flux."""
        return tightest_limits(self.survey.selection)

    @cached_property
    def curves(self) -> list[FluxCurve]:
        """The completeness and area curves."""
        return [part for part in self.survey.selection if isinstance(part, FluxCurve)]

    @property
    def faintest(self) -> float:
        """The true log flux below which nothing is detected."""
        return max([-np.inf if self.noisy else self.limits[0], *(curve.start for curve in self.curves)])

    @property
    def jumps(self) -> Array:
        """The log fluxes at which detection starts or stops."""
        ends = np.array([*self.limits, self.faintest])
        return np.unique(ends[np.isfinite(ends)])

    @cached_property
    def noisy(self) -> bool:
        """Whether fluxes have errors."""
        if self.survey.noise is not None:
            return True
        return self.redshifts is not None and bool(np.any(values(self.redshifts.table, "flux_error") > 0))

    def curve(self, x: Array) -> Array:
        """The product of the completeness and area curves."""
        return np.prod([np.ones(np.shape(x)), *(curve(x, x, x) for curve in self.curves)], axis=0)

    def flux_chance(self, x: Array) -> Array:
        """The chance that a true log flux passes the limits and the curves."""
        low, high = self.limits
        if not self.noisy:
            return self.curve(x) * ((x >= low) & (x <= high))
        chance = self.curve(x)
        if low > self.faintest + ROUNDING:
            # A curve already holds the chance of passing the survey's own cut, and of two cuts on one
            # measured flux only the tighter acts. So the limit matters only where it is the tighter.
            clear = np.log10(10**low + 3 * self.noise_near(low, np.array(10**low)).max())
            plateau = np.maximum(chance, self.curve(np.asarray(clear)))
            chance = np.minimum(chance, plateau * self._chance_above(low, x))
        if np.isfinite(high):
            chance = np.maximum(chance - self.curve(x) * self._chance_above(high, x), 0)
        return chance

    def _chance_above(self, limit: float, x: Array) -> Array:
        flux = 10.0 ** np.asarray(x)
        return np.mean([ndtr((flux - 10**limit) / sigma) for sigma in self.noise_near(limit, flux)], axis=0)

    def noise_near(self, x: float, flux: Array) -> Array:
        """Equally likely values of σ, along a new first axis, for true fluxes measured near log flux `x`."""
        if self.survey.noise is not None:
            return self.survey.noise.sigma(flux)[None]
        cache = self._catalogue_noise
        if x not in cache:
            assert self.redshifts is not None
            table = self.redshifts.table
            nearest = np.argsort(abs(np.log10(values(table, "flux")) - x))[: max(10, len(table) // 10)]
            errors = _representatives(np.nan_to_num(values(table, "flux_error")[nearest]))
            cache[x] = np.maximum(errors[:1] if np.ptp(errors) == 0 else errors, 1e-12 * 10**x)
        return cache[x].reshape(-1, *[1] * np.ndim(flux))

    @cached_property
    def _catalogue_noise(self) -> dict[float, Array]:
        return {}

    @cached_property
    def _photo_z_spreads(self) -> tuple[float, Array]:
        """The photometric share of the listed redshifts, and equally likely values of their σ/(1+z)."""
        redshifts = self.redshifts
        if redshifts is None or not redshifts.photometric.any():
            return 0.0, np.empty(0)
        spreads = (redshifts.width / np.maximum(1 + redshifts.best, 1))[redshifts.photometric]
        return len(spreads) / np.isfinite(redshifts.best).sum(), np.maximum(_representatives(spreads), 1e-12)

    def _window_chance(self, windows: RedshiftWindows, z: Array) -> Array:
        share, spreads = self._photo_z_spreads
        if self.redshifts is None or not share:
            return windows(z, z, z)
        bias, outliers = self.redshifts.fiducial["bias"], self.redshifts.fiducial["outliers"]
        pulls = ((windows.ranges - z[..., None, None]) / (1 + z[..., None, None]) - bias)[..., None] / spreads
        core = np.diff(ndtr(pulls).mean(axis=-1))[..., 0].sum(axis=-1)
        stray = np.diff(np.clip(windows.ranges, *self.z_range)).sum() / np.ptp(self.z_range)
        return (1 - share) * windows(z, z, z) + share * ((1 - outliers) * core + outliers * stray)

    @cached_property
    def flux_knots(self) -> Array:
        """The log fluxes where the effective area jumps or bends."""
        knots = [part.knots("x") for part in self.survey.selection]
        for limit in filter(np.isfinite, self.limits) if self.noisy else ():
            sigmas = self.noise_near(limit, np.array(10**limit))
            for sigma in np.unique(np.quantile(sigmas, [0, 0.5, 1])):
                fluxes = 10**limit + _NOISE_KNOTS * sigma
                knots.append(np.log10(fluxes[fluxes > 0]))
        return np.unique(np.concatenate([np.empty(0), *knots]))

    @cached_property
    def z_knots(self) -> Array:
        """The redshifts where the effective area jumps or bends."""
        knots = [part.knots("z") for part in self.survey.selection]
        share, spreads = self._photo_z_spreads
        for part in self.survey.selection:
            if share and isinstance(part, RedshiftWindows):
                steps = np.median(spreads) * np.array([-6, -3, -1.5, 1.5, 3, 6])
                knots.append(np.ravel((1 + part.knots("z")[:, None]) * (1 + steps) - 1))
        return np.unique(np.concatenate([np.empty(0), *knots]))

    @cached_property
    def log_l_knots(self) -> Array:
        """The luminosities where the effective area jumps or bends."""
        return np.unique(
            np.concatenate([np.empty(0), *(part.knots("log_l") for part in self.survey.selection)])
        )

    @property
    def stepwise(self) -> bool:
        """Whether the effective area is level in flux between its knots."""
        return not (self.noisy or self.curves or len(self.log_l_knots))


def _representatives(errors: Array) -> Array:
    """A few equally likely values that stand for many."""
    return np.quantile(errors, (np.arange(_REPRESENTATIVES) + 0.5) / _REPRESENTATIVES)
