"""Binned estimates of φ, and the V/Vmax test."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from lfbayes.derived.cells import Cells
from lfbayes.derived.expected import Forecast
from lfbayes.derived.notation import Notation
from lfbayes.derived.panels import bin_of
from lfbayes.derived.poisson import weighted_estimate
from lfbayes.derived.population import Draws, Population, PopulationLike, population_of
from lfbayes.derived.sources import Catalogues, completed, count_uncertain, listed, sample_from
from lfbayes.derived.volumes import maximum_volumes, seen, volumes
from lfbayes.errors import InputError, unknown
from lfbayes.models.formula import Values
from lfbayes.numerics import Array
from lfbayes.surveys import variations
from lfbayes.surveys.field import Field
from lfbayes.surveys.sample import Sample
from lfbayes.surveys.selection import RedshiftCompleteness
from lfbayes.surveys.survey import Survey

type Method = Literal["vmax", "page_carrera", "observed_over_predicted"]

_METHODS = ("vmax", "page_carrera", "observed_over_predicted")
_VERSIONS = 16


@dataclass(frozen=True, eq=False)
class _Data:
    """Sources, with the sample whose selection describes them."""

    sample: Sample
    catalogues: Catalogues
    population: Population | None
    accounting: dict[str, Any]

    @classmethod
    def of(cls, given: Sample | PopulationLike) -> "_Data":
        population = None if isinstance(given, Sample) else population_of(given)
        sample = sample_from(given if population is None else population)
        count, missing = count_uncertain(sample), 0
        accounting: dict[str, Any] = {"sources": len(sample)}
        if not count:
            catalogues, treatment = listed(sample), "All redshifts and fluxes are exact."
        elif population is not None:
            catalogues = completed(population).first(_VERSIONS)
            treatment = (
                f"The {count:,} sources with an uncertain redshift, flux or spectral index are spread over "
                f"their posteriors under {population.name}, so the estimate leans on that model."
            )
        else:
            missing = int(np.isnan(listed(sample).z).sum())
            sample = sample.replace(map(_at_face_value, sample.fields))
            catalogues = listed(sample)
            treatment = (
                "Listed redshifts and fluxes are taken as exact, so their errors blur the estimate. "
                f"The {missing:,} sources without a redshift count as incompleteness of their surveys."
            )
        if any(survey.cosmic_variance or survey.flux_scale_error for survey in sample.surveys):
            treatment += " The limits are Poisson only, without cosmic variance or errors of flux scale."
        return cls(
            sample, catalogues, population, accounting | {"without_redshift": missing, "treatment": treatment}
        )

    def attrs(self, binned: float) -> dict[str, Any]:
        """What became of every source."""
        if not binned:
            raise InputError("No source lies in these bins. Widen them, or leave them to their defaults.")
        others = self.accounting["sources"] - self.accounting["without_redshift"] - binned
        return self.accounting | {"in_bins": binned, "outside_bins": others}


def _at_face_value(field: Field) -> Survey:
    survey = variations.without_errors(field.survey)
    if any(isinstance(part, RedshiftCompleteness) for part in survey.selection):
        return survey
    known = field.used.copy()
    known[field.used] = np.isfinite(field.sources.z)
    return survey.replace(selection=[*survey.selection, *variations.share_kept(field, known)])


def binned_luminosity_function(
    sample: Sample | PopulationLike,
    z_bins: Any = None,
    log_l_bins: Any = None,
    *,
    magnitude_bins: Any = None,
    method: Method = "vmax",
) -> xr.Dataset:
    """φ in bins, from all surveys together, over (z, log_l or magnitude).

    Args:
        sample: A sample, whose listed values are then taken as exact; or a result, whose model then
            undoes the measurement errors. For exact catalogues the two agree.
        z_bins: Rising edges. By default up to six bins.
        log_l_bins: Rising edges. By default every 0.5 dex.
        magnitude_bins: The same, for a sample in magnitudes.
        method: "vmax" is Σ 1/Vmax; "page_carrera" is the number over the bin's accessible volume;
            "observed_over_predicted" scales a result's φ at the bin's middle by that ratio.

    Returns:
        `phi` with Gehrels' 1σ `lower` and `upper`; `n` and `n_eff`; `cut`, for bins that lie partly beyond
        every survey's limits; and `status`, which is "complete", "cut", "empty" or "not surveyed". The
        attributes account for every source, and say how uncertain ones were treated.
    """
    if method not in _METHODS:
        raise unknown("method", method, _METHODS)
    data = _Data.of(sample)
    cells, notation = (
        Cells.of(data.sample, z_bins, log_l_bins, magnitude_bins),
        Notation.of(data.sample.frame),
    )
    places = cells.locate(data.catalogues)
    one_source = _weight_of_one(data, cells, method) * abs(notation.step)
    if method == "vmax":
        volume = _maximum_volumes(data, cells)
        places = np.where(volume > 0, places, -1)
        width = np.diff(cells.log_l)[places % cells.shape[2]] / abs(notation.step)
        weights = np.divide(1, volume * width, out=np.zeros(places.shape), where=places >= 0)
    else:
        weights = np.nan_to_num(one_source.ravel()[places])
    n, total, squares = (cells.total(places, weights**power).mean(axis=0) for power in range(3))
    surveyed = np.isfinite(one_source) | (total > 0)
    variables = weighted_estimate(
        "phi", n, np.where(surveyed, total, np.nan), squares, cells.dims, one_source
    )
    for name in ("phi", "lower", "upper"):
        variables[name].attrs["units"] = notation.phi_unit
    cut = np.broadcast_to(_cut(cells), cells.shape)
    status = np.select([~surveyed, n == 0, cut], ["not surveyed", "empty", "cut"], "complete")
    flags = {"cut": (cells.dims, cut), "status": (cells.dims, status)}
    return cells.labelled(variables | flags, method=method, **data.attrs(n.sum()))


def _weight_of_one(data: _Data, cells: Cells, method: Method) -> Array:
    """The φ per dex at which each cell would hold one source, or NaN where no survey sees it."""
    if method == "observed_over_predicted":
        if data.population is None:
            raise InputError(
                'The method "observed_over_predicted" needs a model. Give a result, not a sample.'
            )
        population = data.population.thinned(100)
    else:
        values = data.population.thinned(1).draws[0][0].values if data.population else {"level": np.zeros(1)}
        indices = {name: value for name, value in values.items() if "[" not in name}  # no field's own factors
        population = Population("level", data.sample.frame, [[Draws(_level, indices)]])
    indexed = data.population.fitted_indices() if data.population else None
    forecast = Forecast(population, data.sample.fields, cells.z, cells.log_l, indices=indexed)
    expected = forecast.numbers().sum(axis=2).mean(axis=0)
    z, log_l = ((edges[:-1] + edges[1:]) / 2 for edges in (cells.z, cells.log_l))
    phi = population.map(lambda draws: draws.phi(log_l[None], z[:, None]), expected.size).mean(axis=0)
    # Rounding leaves a trace of volume in cells that are out of reach.
    reached = expected > 1e-6 * phi
    return np.broadcast_to(
        np.divide(phi, expected, out=np.full(phi.shape, np.nan), where=reached), cells.shape
    )


def _level(values: Values, log_l: Array, z: Array) -> Array:
    return np.zeros(np.broadcast_shapes((1, 1, 1), log_l.shape, z.shape))


def _cut(cells: Cells) -> Array:
    z, log_l = (
        np.linspace(edges[:-1] + 1e-6, edges[1:] - 1e-6, 9).T
        for edges in (np.clip(cells.z, *cells.sample.z_range), cells.log_l)
    )
    return ~seen(cells.sample.fields, log_l, z[:, :, None, None]).all(axis=(1, 3))


def _maximum_volumes(data: _Data, cells: Cells) -> Array:
    """Vmax as (version, source), within each source's redshift bin. It is zero outside the cells."""
    catalogues, edges = data.catalogues, np.clip(cells.z, *data.sample.z_range)
    in_z = np.where(cells.locate(catalogues) >= 0, bin_of(catalogues.z, cells.z), -1)
    volume = np.zeros(in_z.shape)
    for place in range(cells.shape[1]):
        own = in_z == place
        volume[own] = maximum_volumes(
            data.sample.fields,
            catalogues.log_l[own],
            catalogues.spectral_index[own],
            *edges[place : place + 2],
        )
    return volume


def v_over_vmax(
    sample: Sample | PopulationLike, z_bins: Any = None, log_l_bins: Any = None, *, magnitude_bins: Any = None
) -> xr.Dataset:
    """⟨V/Vmax⟩ over all surveys together, which is 0.5 without evolution, over (z, log_l or magnitude).

    The arguments are those of `binned_luminosity_function`, but by default there is one bin of each kind.

    Returns:
        `v_over_vmax`, its `error` 1/√(12 n), and `n`. An empty bin has NaN.
    """
    data = _Data.of(sample)
    frame, catalogues = data.sample.frame, data.catalogues
    cells = Cells.of(data.sample, frame.z_range if z_bins is None else z_bins, log_l_bins, magnitude_bins)
    if log_l_bins is None and magnitude_bins is None:
        cells = replace(cells, log_l=np.array(frame.log_l_range))
    maximum = _maximum_volumes(data, cells)
    own, ratio = maximum > 0, np.zeros(maximum.shape)
    z, log_l, index = catalogues.z[own], catalogues.log_l[own], catalogues.spectral_index[own]
    low = np.maximum(cells.z[bin_of(z, cells.z)], frame.z_range[0])
    ratio[own] = sum(volumes(field, log_l, index, low, z) for field in data.sample.fields) / maximum[own]
    places = np.where(own, cells.locate(catalogues), -1)
    n = cells.total(places).mean(axis=0)
    held = np.where(n > 0, n, np.nan)
    columns = {
        "v_over_vmax": cells.total(places, ratio).mean(axis=0) / held,
        "error": (12 * held) ** -0.5,
        "n": n,
    }
    return cells.labelled(
        {name: (cells.dims, value) for name, value in columns.items()}, **data.attrs(n.sum())
    )
