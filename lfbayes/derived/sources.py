"""The sources' true redshifts and luminosities, given their measurements and the population."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import xarray as xr

from lfbayes import limits
from lfbayes.derived.notation import Notation
from lfbayes.derived.population import Draws, Population, PopulationLike, population_of
from lfbayes.errors import InputError
from lfbayes.likelihood.nodes import flux_cells, redshift_cells, redshift_points, with_luminosities
from lfbayes.likelihood.nuisance import index_shares
from lfbayes.numerics import Array, chunks
from lfbayes.surveys.bands import Radio
from lfbayes.surveys.catalogue import values
from lfbayes.surveys.field import Field, Sources
from lfbayes.surveys.sample import Sample, groups_of, require_catalogues

_POPULATION_DRAWS = 32
_PHOTO_Z_DRAWS = 8
_SOURCES_AT_ONCE = 200
_MOST_VALUES = 200_000_000


@dataclass(frozen=True, eq=False)
class Catalogues:
    """One or more versions of a sample's sources.

    Attributes:
        group: Each source's group, by number. Likewise `field`.
        z: The redshifts as (version, source). Likewise `log_l`, which is on each survey's own flux scale,
            and `spectral_index`, which is NaN in surveys that have one for all.
    """

    group: Array
    field: Array
    z: Array
    log_l: Array
    spectral_index: Array

    def first(self, count: int) -> "Catalogues":
        """At most so many versions."""
        return Catalogues(
            self.group, self.field, self.z[:count], self.log_l[:count], self.spectral_index[:count]
        )


def sample_from(given: Sample | PopulationLike) -> Sample:
    """A sample, or that of a result."""
    sample = given if isinstance(given, Sample) else population_of(given).sample
    require_catalogues(sample)
    return sample


def uncertain(field: Field, has_indices: bool) -> Array:
    """Which of a field's sources have an uncertain redshift, flux or spectral index."""
    return np.asarray(~field.sources.exact | (np.isnan(field.sources.spectral_index) & has_indices))


def count_uncertain(sample: Sample) -> int:
    """How many sources have an uncertain redshift, flux or spectral index."""
    return sum(int(uncertain(field, field.has_indices).sum()) for field in sample.fields)


def listed(sample: Sample) -> Catalogues:
    """The one version that the catalogues list. A source with no redshift has NaN."""
    columns = [
        (np.full(len(own), group), np.full(len(own), place), own.z, own.log_l, own.spectral_index)
        for group, part in enumerate(groups_of(sample))
        for place, own in enumerate(field.sources for field in part.fields)
    ]
    group, field, *measured = (np.concatenate(column) for column in zip(*columns, strict=True))
    return Catalogues(group, field, *(column[None] for column in measured))


@lru_cache(maxsize=1)
def completed(population: Population) -> Catalogues:
    """Enough versions for counts in bins, with each uncertain source drawn from its posterior."""
    sample = sample_from(population)
    if not count_uncertain(sample):
        return listed(sample)
    return _drawn(population, int(np.clip(5e6 / len(sample), 4, 100)), np.random.default_rng(0))


def source_posteriors(result: PopulationLike, *, draws: int = 500, seed: int | None = 0) -> xr.Dataset:
    """Each source's true redshift and luminosity, given its measurements and the fitted population.

    The population's own uncertainty is averaged over, so a source's draws are not paired with the result's.

    Args:
        result: A result or an average of results.
        draws: How many draws of each source to return.
        seed: The same seed gives the same draws.

    Returns:
        `z` and `log_l` (or `magnitude`) over (draw, source), and for each of them `_mean`, `_sd`, `_median`,
        `_lower` and `_upper` (16% and 84%) over `source`. Sources are labelled by `survey`, by `row` in
        that survey's catalogue, by `id` and, in a split sample, by `group`.
    """
    population = population_of(result)
    sample, notation = sample_from(population), Notation.of(population.frame)
    if not isinstance(draws, int | np.integer) or draws < 2:
        raise InputError(f"draws must be a whole number above 1, but got {draws!r}.")
    limits.require_at_most(draws * len(sample), _MOST_VALUES, "Draws of sources", "Ask for fewer draws.")
    rng = np.random.default_rng(seed)
    drawn, names = _drawn(population, draws, rng), [survey.name for survey in sample.surveys]
    scales = population.map(
        lambda own: np.transpose([own.factor("log_flux_scale", name) for name in names]), 1
    )
    log_l = drawn.log_l - rng.choice(scales[:, 0], draws)[:, drawn.field]
    variables = {}
    for name, own in {"z": drawn.z, notation.name: log_l / notation.step}.items():
        attrs = {} if name == "z" else notation.coordinate(own[0]).attrs
        lower, median, upper = np.quantile(own, [0.16, 0.5, 0.84], axis=0)
        summaries = {"mean": own.mean(axis=0), "sd": (own - own[0]).std(axis=0)}
        summaries |= {"median": median, "lower": lower, "upper": upper}
        variables[name] = xr.Variable(("draw", "source"), own, attrs)
        variables |= {
            f"{name}_{key}": xr.Variable("source", value, attrs) for key, value in summaries.items()
        }
    labels = {"survey": np.array(names)[drawn.field], **_rows_and_ids(sample)}
    if population.groups:
        labels["group"] = np.array(population.groups)[drawn.group]
    return xr.Dataset(variables, {name: ("source", value) for name, value in labels.items()})


def _rows_and_ids(sample: Sample) -> dict[str, Array]:
    rows, ids = [], []
    for group, part in enumerate(groups_of(sample)):
        for field, survey in zip(part.fields, sample.surveys, strict=True):
            members = np.arange(len(survey.catalogue))
            if sample.grouping is not None:
                members = members[sample.grouping.members(survey, group)]
            table = field.sources.table
            rows.append(members[field.used])
            ids.append(
                np.asarray(table["id"]).astype(str) if "id" in table.colnames else np.full(len(table), "")
            )
    return {"row": np.concatenate(rows), "id": np.concatenate(ids)}


def _drawn(population: Population, versions: int, rng: np.random.Generator) -> Catalogues:
    sample, indices = population.sample, population.fitted_indices()
    stated = listed(sample)
    drawn = np.repeat([stated.z, stated.log_l, stated.spectral_index], versions, axis=1)
    thinned = population.thinned(_POPULATION_DRAWS).draws
    for group, part in enumerate(groups_of(sample)):
        models = thinned[group if population.groups else 0]
        for place, (field, whole) in enumerate(zip(part.fields, sample.fields, strict=True)):
            columns = np.flatnonzero((stated.group == group) & (stated.field == place))
            own_indices = indices if whole.has_indices else None
            rows = np.flatnonzero(uncertain(field, own_indices is not None))
            variants = _photo_z_variants(field, models)
            for block in chunks(len(rows), _SOURCES_AT_ONCE):
                for turn, (variant, seen) in enumerate(variants[:versions]):
                    posterior = _Posterior(variant, rows[block], seen, own_indices)
                    count = len(range(turn, versions, len(variants)))
                    drawn[:, turn :: len(variants), columns[rows[block]]] = posterior.draw(count, rng)
    return Catalogues(stated.group, stated.field, *drawn)


def _photo_z_variants(field: Field, models: Sequence[Draws]) -> list[tuple[Field, Sequence[Draws]]]:
    """The field with its free photo-z settings fixed at a few draws, each with that draw of φ."""
    if (
        not (free := field.survey.photo_z.free)
        or f"photo_z_{min(free)}[{field.name}]" not in models[0].values
    ):
        return [(field, models)]
    each = [draws[at : at + 1] for draws in models for at in range(len(draws))]
    variants: list[tuple[Field, Sequence[Draws]]] = []
    for draw in each[:: max(len(each) // _PHOTO_Z_DRAWS, 1)]:
        settings = {name: draw.factor(f"photo_z_{name}", field.name).item() for name in free}
        survey = field.survey.replace(catalogue=None, photo_z=replace(field.survey.photo_z, **settings))
        variant = copy(field)  # a new Field could choose other rows
        variant.sources = Sources(field.sources.table, survey, field.frame)
        variants.append((variant, [draw]))
    return variants


class _Posterior:
    """Some sources' posteriors, on the likelihood's own nodes in redshift, true flux and spectral index."""

    def __init__(self, field: Field, rows: Array, models: Sequence[Draws], indices: Array | None) -> None:
        self.field, self.rows, sources = field, rows, field.sources
        points = redshift_points(field, rows, 1, sources.redshifts.fiducial["outliers"])
        nodes = with_luminosities(field, rows, points, 1)
        self.owner, self.z, log_l, weight = points[0][nodes.owner], nodes.z, nodes.log_l, nodes.weight
        self.index, self.index_step = sources.spectral_index[rows][self.owner], 0.0
        self.shift = log_l - sources.x[rows][self.owner] - sources.offset(self.z, self.index)
        if indices is not None:
            log_l, weight = self._spread_over_indices(log_l, weight, indices, models)
        self.chance = np.zeros(len(weight))
        for draws in models:
            for part in chunks(len(draws), 100_000 / len(weight)):
                for phi in draws[part].phi(log_l[None], self.z[None], field.name)[:, 0]:
                    mass = weight * (phi + 1e-200)
                    self.chance += mass / np.bincount(self.owner, mass)[self.owner]
        self.chance /= sum(map(len, models))

    def _spread_over_indices(
        self, log_l: Array, weight: Array, indices: Array, models: Sequence[Draws]
    ) -> tuple[Array, Array]:
        """Repeat the nodes of each source that lacks a spectral index, once for each index."""
        band, frame = self.field.survey.band, self.field.frame
        assert isinstance(band, Radio)
        shares = np.vstack([index_shares(indices, draws.values, np) for draws in models]).mean(axis=0)
        missing = np.isnan(self.index)[:, None]
        node, place = np.nonzero(missing | (np.arange(len(indices)) == 0))
        missing = missing[node, 0]
        self.owner, self.z, self.shift = self.owner[node], self.z[node], self.shift[node]
        self.index = np.where(missing, indices[place], self.index[node])
        self.index_step = np.diff(indices).min(initial=1)
        lever = band.lever(self.z, frame.reference)
        log_l = log_l[node] + missing * (self.index - band.spectral_index) * lever
        inside = (log_l >= frame.log_l_range[0]) & (log_l <= frame.log_l_range[1])
        return log_l, weight[node] * np.where(missing, shares[place] * (inside + 1e-30), 1)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """z, log L and the spectral index, as (3, draw, source)."""
        field, sources, rows = self.field, self.field.sources, self.rows
        # One draw from each of `count` equal slices of a posterior makes its summaries far less noisy.
        slices = rng.permuted(np.tile(np.arange(count)[:, None], len(rows)), axis=0)
        wanted = np.arange(len(rows)) + (slices + rng.uniform(1e-6, 1 - 1e-6, slices.shape)) / count
        chosen = np.searchsorted(np.cumsum(self.chance), wanted)
        z, cell = self._smoothed(self.z, redshift_cells(field, 1), self.owner, chosen, rng)
        shift, _ = self._smoothed(self.shift, flux_cells(1), cell, chosen, rng)
        jitter = self.index_step * (rng.random(chosen.shape) - 0.5)
        index = self.index[chosen] + np.isnan(sources.spectral_index[rows]) * jitter
        x = sources.x[rows] + shift
        log_l, (faint, bright) = x + sources.offset(z, index), field.frame.log_l_range
        # Smoothing must not carry a source over an edge that lies inside a cell.
        allowed = (log_l >= faint) & (log_l <= bright) & (field.detection(x, log_l, z) > 0)
        allowed &= ~(z < values(sources.table, "z_lower")[rows])
        z, shift, index = (
            np.where(allowed, new, node[chosen])
            for new, node in ((z, self.z), (shift, self.shift), (index, self.index))
        )
        return np.array(
            [z, np.clip(sources.x[rows] + shift + sources.offset(z, index), faint, bright), index]
        )

    def _smoothed(
        self, nodes: Array, edges: Array, owner: Array, chosen: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The chosen nodes spread over their cells, and the cell of each node, numbered apart by owner.

        A cell has only two nodes, but they keep its moments. A beta distribution with that mean and variance
        is level where the posterior fills the cell, and Gaussian where it is much narrower.
        """
        place = np.searchsorted(edges[1:-1], nodes)
        cell = np.unique(owner.astype(int) * len(edges) + place, return_inverse=True)[1]
        low, width = edges[place], np.diff(edges)[place]
        t, share = (nodes - low) / width, self.chance / (np.bincount(cell, self.chance)[cell] + 1e-300)
        mean = np.bincount(cell, share * t)[cell]
        variance = np.bincount(cell, share * (t - mean) ** 2)[cell][chosen]
        mean = np.clip(mean[chosen], 1e-9, 1 - 1e-9)
        size = np.maximum(mean * (1 - mean) / np.maximum(variance, 1e-16) - 1, 1e-6)
        spread = low[chosen] + width[chosen] * rng.beta(mean * size, (1 - mean) * size)
        return np.where(variance > 1e-16, spread, nodes[chosen]), cell
