"""Changes to a survey for robustness runs. Each keeps its selection true to the rows that remain."""

from collections import Counter
from dataclasses import replace
from typing import Any

import astropy.units as u
import numpy as np

from lfbayes.errors import InputError, unknown
from lfbayes.numerics import Array
from lfbayes.surveys.bands import Optical, Radio
from lfbayes.surveys.catalogue import MEASURED_COLUMNS, REDSHIFT_COLUMNS, values
from lfbayes.surveys.field import Field
from lfbayes.surveys.measurement import PhotoZ
from lfbayes.surveys.redshifts import Redshifts
from lfbayes.surveys.selection import FluxLimit, Fraction, RedshiftCompleteness
from lfbayes.surveys.survey import Survey


def keep_rows(survey: Survey, keep: Array, reason: str, **changes: Any) -> Survey:
    """The survey with some of its rows, and the others accounted for."""
    dropped = Counter(survey.dropped) + Counter({reason: int(np.sum(~keep))})
    table = changes.pop("catalogue", survey.catalogue)
    return survey.replace(catalogue=table[keep], dropped=dict(dropped), allow_empty=True, **changes)


def column_of(survey: Survey, name: str) -> Any:
    """A column of the survey's catalogue, or an error that lists those there are."""
    names = [] if survey.catalogue is None else survey.catalogue.colnames
    if name not in names:
        raise InputError(f"Survey {survey.name!r}: {unknown('column', name, names)}")
    return survey.catalogue[name]


def is_known(column: Any) -> Array:
    """Which cells hold a value."""
    known = ~np.ma.getmaskarray(column)
    return known & ~np.isnan(np.asarray(column)) if column.dtype.kind == "f" else known


def matches(column: Any, low: Any = None, high: Any = None, among: Any = None) -> Array:
    """Which cells have `low <= value < high` and are among the values. Empty cells never match."""
    data = np.asarray(column).astype(str) if column.dtype.kind in "SO" else np.asarray(column)
    keep = is_known(column)
    try:
        for bound, passes in ((low, np.greater_equal), (high, np.less)):
            if bound is not None:
                keep &= passes(data, bound.to_value(column.unit) if isinstance(bound, u.Quantity) else bound)
    except (TypeError, u.UnitsError) as error:
        raise InputError(
            f"Cannot compare the column {column.name!r} with {low} and {high}: {error}"
        ) from None
    return keep if among is None else keep & np.isin(data, among)


def cut(survey: Survey, name: str, low: Any, high: Any, among: Any) -> Survey:
    """The survey cut on one column."""
    if low is None and high is None and among is None:
        raise InputError(f"The cut on {name!r} needs low, high or values.")
    if name == survey.band.column and among is None:
        return survey.replace(selection=[*survey.selection, _flux_limit(survey, low, high)], allow_empty=True)
    column = column_of(survey, name)
    require_free_column(name)
    return keep_rows(survey, matches(column, low, high, among), f"cut on {name}")


def require_free_column(name: str) -> None:
    """Refuse to define a population by a column that the selection or the likelihood already depends on."""
    if name in (*MEASURED_COLUMNS, "ra", "dec"):
        raise InputError(
            f"Choosing rows by {name!r} would change what the surveys select, and bias φ. Cut flux, z or "
            "log_l with low and high, and positions with a footprint. To use any other column anyway, "
            "copy it under a new name."
        )


def _flux_limit(survey: Survey, low: Any, high: Any) -> FluxLimit:
    if survey.band.unit != u.mag:
        return FluxLimit(1e-30 * survey.band.unit if low is None else low, high)
    faint, bright = (None if value is None else u.Quantity(value, u.mag) for value in (high, low))
    return FluxLimit(99 * u.mag if faint is None else faint, bright)


def with_one_index(survey: Survey, spectral_index: float | None) -> Survey:
    """The survey without per-source indices."""
    band, table = survey.band, survey.catalogue
    if not isinstance(band, Radio | Optical) or band.spectral_index is None:
        raise InputError(f"Survey {survey.name!r} has no spectral index to set. Replace its band instead.")
    if table is not None:
        table = table[[name for name in table.colnames if name != "spectral_index"]]
    if spectral_index is not None:
        band = replace(band, spectral_index=spectral_index)
    return survey.replace(band=band, catalogue=table)


def with_measured_indices(field: Field) -> Survey:
    """The survey with only the sources that have a spectral index."""
    survey = field.survey
    measured = np.isfinite(values(survey.catalogue, "spectral_index"))
    selection = [*survey.selection, *share_kept(field, measured)]
    return keep_rows(survey, measured, "no measured spectral index", selection=selection)


def share_kept(field: Field, keep: Array) -> list[Fraction]:
    """The completeness that makes up for losing some of the sources in use, if any are lost."""
    kept = keep[field.used]
    if len(kept) and not kept.any():
        raise InputError(f"No source of survey {field.name!r} has the value. Leave that survey out first.")
    return [] if kept.all() else [Fraction(kept.mean())]


def without_errors(survey: Survey) -> Survey:
    """The survey as a fit that ignores measurement errors would see it."""
    parts = [
        replace(part, missing="leave_out") if isinstance(part, RedshiftCompleteness) else part
        for part in survey.selection
    ]
    exact = {"noise": None, "photo_z": PhotoZ(), "selection": parts}
    if (table := survey.catalogue) is None:
        return survey.replace(**exact)
    z = Redshifts(table, survey.photo_z).best
    table = table[[name for name in table.colnames if name not in (*REDSHIFT_COLUMNS, "flux_error")]]
    table["z"] = np.maximum(z, 0)
    return keep_rows(survey, np.isfinite(z), "no redshift", catalogue=table, **exact)
