"""The comoving volume over which surveys would find a source of a given luminosity."""

from collections.abc import Sequence

import numpy as np

from lfbayes.numerics import Array, chunks, subdivide
from lfbayes.surveys.bands import Radio
from lfbayes.surveys.field import Field
from lfbayes.surveys.redshifts import segment_nodes

_TABLE_STEP = 0.01  # dex
_MOST_KNOTS = 24
_SEEN = 0.05


def maximum_volumes(fields: Sequence[Field], log_l: Array, index: Array, low: float, high: float) -> Array:
    """Vmax of sources in one redshift bin, summed over all fields (Avni & Bahcall 1980), in Mpc³.

    A source's own spectral index applies in the surveys that have them. Otherwise each survey's does.
    """
    total, order = np.zeros(len(log_l)), np.argsort(log_l)
    log_l, index = log_l[order], index[order]  # interpolation is several times faster in order
    for field in fields:
        direct = np.isfinite(index) & field.has_indices
        table = _table(field, log_l, low, high)
        direct |= np.sum(~direct) <= len(table)
        total[direct] += volumes(field, log_l[direct], index[direct], low, high)
        if not direct.all():
            tabulated = volumes(field, table, np.full(len(table), np.nan), low, high)
            total[~direct] += np.interp(log_l[~direct], table, tabulated)
    return total[np.argsort(order)]


def _table(field: Field, log_l: Array, low: float, high: float) -> Array:
    """Luminosities between which the volume is all but linear."""
    if not len(log_l):
        return log_l
    ends = np.clip([low, high, *field.detection.z_knots], max(low, 1e-8), high)
    kinks = np.append(
        np.add.outer(field.detection.jumps, field.sources.offset(ends)), field.detection.log_l_knots
    )
    kinks = np.add.outer(kinks, [-1e-9, 1e-9])  # either side, since in absolute magnitudes a limit is a step
    return subdivide(np.unique(np.clip([*kinks.flat, -np.inf, np.inf], log_l[0], log_l[-1])), _TABLE_STEP)


def volumes(field: Field, log_l: Array, index: Array, low: Array | float, high: Array | float) -> Array:
    """∫ effective area × dV/dz between two redshifts, for each luminosity."""
    frame, detection, band = field.frame, field.detection, field.survey.band
    low, high = (np.broadcast_to(np.maximum(end, 1e-8), log_l.shape)[:, None] for end in (low, high))
    edges = np.union1d(frame.z_edges(16), detection.z_knots)
    edges = edges[(edges > low.min(initial=np.inf)) & (edges < high.max(initial=0))]
    knots = np.union1d(detection.jumps, detection.flux_knots[:: len(detection.flux_knots) // _MOST_KNOTS + 1])
    table = np.maximum(frame.z_edges(2000), 1e-8)
    offsets, found = np.maximum.accumulate(field.sources.offset(table)), np.empty(len(log_l))
    for part in chunks(len(log_l), 20_000 / (1 + len(knots) + len(edges))):
        own, own_index = log_l[part, None], index[part, None] if field.has_indices else np.nan
        crossings = np.interp(own - knots, offsets, table)
        if isinstance(band, Radio) and np.isfinite(own_index).any():
            departure = np.nan_to_num(own_index - band.spectral_index)
            for _ in range(12):
                shift = departure * band.lever(crossings, frame.reference)
                crossings = np.interp(own - knots - shift, offsets, table)
        z, step = segment_nodes(np.hstack([low[part], crossings, high[part]]), low[part], high[part], edges)
        area = detection(own - field.sources.offset(z, own_index), own, z)
        found[part] = (area * frame.distances.volume_element(z) * step).sum(axis=1)
    return found


def seen(fields: Sequence[Field], log_l: Array, z: Array) -> Array:
    """Where some survey finds at least a twentieth of the sources on its sky."""
    z = np.maximum(z, 1e-8)
    areas = (field.detection(log_l - field.sources.offset(z), log_l, z) for field in fields)
    return np.logical_or.reduce(
        [area > _SEEN * field.area for area, field in zip(areas, fields, strict=True)]
    )
