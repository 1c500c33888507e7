"""A source with measurement errors, as a weighted set of points in (log L, z)."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lfbayes.numerics import Array, chunks, gauss_legendre, subdivide
from lfbayes.surveys.field import Field
from lfbayes.surveys.redshifts import SIGMA_KNOTS, Kind, gaussian_density, segment_nodes

_Z_CELLS = 48
_FLUX_CELL = 0.125  # dex

# For each point: the position of its owner, in rising order; its coordinate; its weight.
type Ragged = tuple[Array, Array, Array]


@dataclass(frozen=True, eq=False)
class Nodes:
    """Integrals of φ as sums over points. `owner` rises, and says which of `count` integrals each is in."""

    count: int
    owner: Array
    log_l: Array
    z: Array
    weight: Array

    @cached_property
    def starts(self) -> Array:
        """Where each integral's points begin, and where the last ends."""
        return np.searchsorted(self.owner, np.arange(self.count + 1))

    def sum(self, values: Array) -> Array:
        """The sum of the values over each integral's points."""
        return np.bincount(self.owner, values, self.count)

    def shares(self, log_phi: Array) -> Array:
        """Each point's share of its integral, given ln φ at the points along the last axis."""
        first, log_phi = self.starts[:-1], np.nan_to_num(log_phi, neginf=-1e300, posinf=1e300)
        highest = np.maximum.reduceat(log_phi, first, axis=-1)[..., self.owner]
        terms = self.weight * np.exp(np.maximum(log_phi - highest, -300))
        return np.asarray(terms / np.add.reduceat(terms, first, axis=-1)[..., self.owner])

    def scaled(self, factors: Array) -> "Nodes":
        """Each integral times a factor."""
        return Nodes(self.count, self.owner, self.log_l, self.z, self.weight * factors[self.owner])

    def regrouped(self, owners: Array, count: int) -> "Nodes":
        """Sums of these integrals. `owners` rises, and says which of `count` sums each goes into."""
        return Nodes(count, owners.astype(np.int32)[self.owner], self.log_l, self.z, self.weight)

    def only(self, chosen: Array) -> "Nodes":
        """The integrals at some rising positions."""
        place = np.full(self.count, -1, np.int32)
        place[chosen] = np.arange(len(chosen))
        keep = (owner := place[self.owner]) >= 0
        return Nodes(len(chosen), owner[keep], self.log_l[keep], self.z[keep], self.weight[keep])

    def joined(self, other: "Nodes") -> "Nodes":
        """Each integral plus its counterpart."""
        order = np.argsort(np.append(self.owner, other.owner), kind="stable")
        names = ("owner", "log_l", "z", "weight")
        return Nodes(
            self.count, *(np.append(getattr(self, name), getattr(other, name))[order] for name in names)
        )


def redshift_cells(field: Field, fineness: float) -> Array:
    """The edges of the cells in z, in each of which a source has two points."""
    return field.frame.z_edges(round(_Z_CELLS * fineness))


def flux_cells(fineness: float) -> Array:
    """The edges of the cells in log(true / measured flux), in each of which a source has two points."""
    step = _FLUX_CELL / fineness
    return np.append(subdivide(np.array([-12, -1.0]), 2 * step), subdivide(np.array([-1, 6.0]), step)[1:])


def redshift_points(field: Field, rows: Array, fineness: float, outliers: float) -> Ragged:
    """Points in z for each of the rows, weighted by ℓ(z) · selection · dV/dz.

    `outliers` is the share of each photometric ℓ that is flat over the sample's range.
    """
    sources, redshifts = field.sources, field.sources.redshifts
    exact = redshifts.kind[rows] == Kind.EXACT
    pieces = [(np.flatnonzero(exact), sources.z[rows[exact]], np.ones(exact.sum()))]
    positions = np.flatnonzero(~exact)
    low, high = sources.z_bounds(rows[positions], margin=5)
    cells = redshift_cells(field, fineness)
    edges = np.union1d(cells, field.detection.z_knots)
    share = outliers * redshifts.photometric[rows[positions]]
    flat = share * _outlier_density(field, rows[positions])

    def add(part: Array, z: Array, mass: Array) -> None:
        own = rows[positions[part], None]
        owner, z, weight = _two_points_a_cell(z, mass * _volume_selected(field, own, z), cells)
        pieces.append((positions[part][owner], z, weight))

    if np.any(share < 1):
        for part, z, mass in redshifts.nodes(rows[positions], low, high, edges):
            mass = mass * (1 - share[part, None])
            if flat[part].any():
                z, mass = _with_floor(z, mass, flat[part], low[part], high[part], edges)
            add(part, z, mass)
    else:
        for block in chunks(len(positions), 100_000 / len(edges)):
            part = np.arange(len(positions))[block]
            none = np.empty((len(part), 0))
            add(part, *_with_floor(none, none, flat[part], low[part], high[part], edges))
    return _joined(pieces)


def _with_floor(
    z: Array, mass: Array, floor: Array, low: Array, high: Array, edges: Array
) -> tuple[Array, Array]:
    everywhere, step = segment_nodes(
        np.column_stack([low, high]), low[:, None], high[:, None], edges, order=2
    )
    z, mass = np.hstack([z, everywhere]), np.hstack([mass, step * floor[:, None]])
    order = np.argsort(z, kind="stable")
    return np.take_along_axis(z, order, 1), np.take_along_axis(mass, order, 1)


def _outlier_density(field: Field, rows: Array) -> Array:
    """The density of each row's measured redshift, were it a catastrophic outlier."""
    redshifts = field.sources.redshifts
    measured = np.where(redshifts.kind[rows] >= Kind.GRIDDED, field.frame.z_range[1], redshifts.best[rows])
    return uniform_density(measured, field)


def uniform_density(z: Array, field: Field) -> Array:
    """The density that is flat over the sample's redshift range."""
    low, high = field.frame.z_range
    return ((z >= low) & (z <= high)) / (high - low)


def _volume_selected(field: Field, rows: Array, z: Array) -> Array:
    """dV/dz times the selection on true values, for a column of rows and each one's redshifts."""
    sources, detection = field.sources, field.detection
    log_l = (
        sources.x[rows] + sources.offset(z, sources.spectral_index[rows]) if len(detection.log_l_knots) else z
    )
    selected = detection.source_weight(log_l, z, sources.redshifts.photometric[rows])
    return field.frame.distances.volume_element(z) * selected


def kernel_points(field: Field, rows: Array, fineness: float) -> tuple[Array, Array]:
    """Points (row, point) in z and their weights without ℓ, for Gaussians whose bias or scatter is free.

    They serve for the settings that the calibrating sources allow and, once `fineness` passes 2 or if
    there are too few such sources, for the whole prior.
    """
    redshifts, free = field.sources.redshifts, field.survey.photo_z.free
    measured, fiducial = redshifts.best[rows], redshifts.fiducial
    sigma = redshifts.sigma(rows, np.maximum(measured, 0)) / np.maximum(1 + measured, 1)
    if redshifts.calibrated and fineness <= 2:
        slack = 1 + 0.3 * fineness
        narrow, wide = (sigma / slack, sigma * slack) if "scatter" in free else (sigma, sigma)
        lowest, highest = fiducial["bias"] - (slack - 1) * sigma, fiducial["bias"] + (slack - 1) * sigma
    else:
        narrow, wide = free.get("scatter", (sigma, sigma))
        lowest, highest = free.get("bias", (fiducial["bias"],) * 2)
    low, high = field.sources.z_bounds(rows, margin=5)
    ends = [
        (1 + measured) / np.maximum(1 + shift, 1e-3) - 1 for shift in (highest + 5 * wide, lowest - 5 * wide)
    ]
    ends[0] = np.minimum(
        ends[0], measured - (highest + 5 * wide) * (1 + measured) * (redshifts.kind[rows] == Kind.GAUSSIAN)
    )
    stretch_ends = np.log1p(np.clip(ends, low, high)).T
    count = np.clip(1.3 * np.max(np.diff(stretch_ends)[:, 0] / narrow) + 4 * fineness, 12, 400)
    stretch, step = gauss_legendre(stretch_ends, int(count))
    z = np.expm1(stretch)
    return z, step * (1 + z) * _volume_selected(field, rows[:, None], z)


def with_luminosities(field: Field, rows: Array, points: Ragged, fineness: float) -> Nodes:
    """The nodes of the rows' redshift points, each spread over true flux where that is uncertain.

    The result's `owner` is the position of each node's redshift point.
    """
    sources, (faint, bright) = field.sources, field.frame.log_l_range
    owner, z, weight = points
    log_l = np.empty(len(z))
    for part in chunks(len(z), 1e6):
        own = rows[owner[part]]
        log_l[part] = sources.x[own] + sources.offset(np.maximum(z[part], 1e-8), sources.spectral_index[own])
    if not sources.flux_error[rows].any():
        return Nodes(len(z), np.arange(len(z), dtype=np.int32), log_l, z, weight)
    highest, lowest = np.full(len(rows), -np.inf), np.full(len(rows), np.inf)
    np.maximum.at(highest, owner, log_l)
    np.minimum.at(lowest, owner, log_l)
    # A source without a spectral index may lie in the range although its nominal luminosity does not.
    slack = np.isnan(sources.spectral_index[rows]) * field.has_indices * np.maximum(faint - highest + 0.05, 0)
    flux_owner, shift, flux_weight = _flux_points(
        field, rows, faint - slack - highest, bright - lowest, fineness
    )
    first = np.searchsorted(flux_owner, np.arange(len(rows) + 1))
    counts = np.diff(first)[owner]
    point = np.repeat(np.arange(len(z), dtype=np.int32), counts)
    flux = np.arange(len(point)) + np.repeat(first[owner] - (np.cumsum(counts) - counts), counts)
    log_l = log_l[point] + shift[flux]
    keep = (log_l >= faint - slack[owner][point]) & (log_l <= bright) | (shift[flux] == 0)
    return Nodes(len(z), point[keep], log_l[keep], z[point[keep]], (weight[point] * flux_weight[flux])[keep])


def _flux_points(field: Field, rows: Array, low: Array, high: Array, fineness: float) -> Ragged:
    """Points in log(true / measured flux), weighted by the density of the measurement.

    They reach as far down as the expected number does: a few faint sources that noise has lifted by
    many σ outnumber bright ones.
    """
    sources, noise = field.sources, field.survey.noise
    floor, fraction = sources.flux_error[rows] / 10 ** sources.x[rows], 0.0
    exact = floor == 0
    if noise is not None and noise.fraction:
        floor, fraction = noise.floor_value / 10 ** sources.x[rows], noise.fraction
    low = np.maximum(low, field.detection.faintest - sources.x[rows])
    cells = flux_cells(fineness)
    pieces = [(np.flatnonzero(exact), np.zeros(exact.sum()), np.ones(exact.sum()))]
    noisy = np.flatnonzero(~exact)
    for block in chunks(len(noisy), 2000):
        part = noisy[block]
        ratios = (1 + SIGMA_KNOTS * floor[part, None]) / np.maximum(1 - SIGMA_KNOTS * fraction, 1e-6)
        knots = np.clip(np.log10(np.maximum(ratios, 1e-12)), low[part, None], high[part, None])
        edges = cells[(cells > knots.min()) & (cells < knots.max())]
        shift, width = segment_nodes(knots, low[part, None], high[part, None], edges)
        ratio = 10**shift
        mass = width * gaussian_density(1, ratio, np.hypot(floor[part, None], fraction * ratio), 0)
        owner, shift, weight = _two_points_a_cell(shift, mass, cells)
        pieces.append((part[owner], shift, weight))
    return _joined(pieces)


def _two_points_a_cell(x: Array, mass: Array, cells: Array) -> Ragged:
    """Replace each row's rising points by two in each cell, which keep that cell's first four moments."""
    held = mass > 1e-200
    row, x, mass = np.nonzero(held)[0], x[held], mass[held]
    if not len(row):
        return row, x, mass
    first = np.flatnonzero(np.diff(row * (len(cells) + 1) + np.searchsorted(cells, x), prepend=-1))
    total = np.add.reduceat(mass, first)
    mean = np.add.reduceat(mass * x, first) / total
    distance = x - np.repeat(mean, np.diff(first, append=len(x)))
    second = mass * distance * distance
    variance = np.add.reduceat(second, first) / total + 1e-28
    skew = np.add.reduceat(second * distance, first) / total / variance
    gap = np.sqrt(skew**2 + 4 * variance)
    offsets = (skew[:, None] + gap[:, None] * [-1, 1]) / 2
    shares = abs(offsets[:, ::-1]) / gap[:, None]
    return np.repeat(row[first], 2), np.ravel(mean[:, None] + offsets), np.ravel(total[:, None] * shares)


def _joined(pieces: Iterable[Ragged]) -> Ragged:
    owner, x, weight = (np.concatenate(column) for column in zip(*pieces, strict=True))
    order = np.argsort(owner, kind="stable") if np.any(np.diff(owner) < 0) else slice(None)
    return owner[order].astype(np.int32), x[order], weight[order]
