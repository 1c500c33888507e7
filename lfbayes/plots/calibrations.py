"""Figures of the two calibrations: of the error bars, and of the relation between mass and light."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.stats import binom

from lfbayes.errors import InputError
from lfbayes.numerics import Array
from lfbayes.plots import style
from lfbayes.surveys.stellar_mass import MassRelation

_BINS = 10


def ranks(calibration: xr.Dataset, *, axes: Any = None) -> Array:
    """Where the truths rank in their posteriors, by parameter. Grey holds 99% of bins if they are uniform.

    Args:
        calibration: What `lfbayes.calibrate` returned.
        axes: One for each parameter.
    """
    names, mocks = calibration["parameter"].values, calibration.sizes["mock"]
    axes = style.panels(axes, len(names), "share of the posterior below the truth", "mocks")
    for ax, name in zip(axes, names, strict=True):
        own = calibration.sel(parameter=name)
        ax.axhspan(*binom.interval(0.99, mocks, 1 / _BINS), color="0.88", linewidth=0)
        ax.hist(own["rank"], _BINS, range=(0, 1), histtype="step", color=style.colour(0), linewidth=1.4)
        ax.set_title(f"{style.literal(name)}: p = {own['p_uniform'].item():.2g}", fontsize="medium")
        ax.set_xlim(0, 1)
    return axes


def mass_relation(relation: MassRelation, *, axes: Any = None) -> Array:
    """The slope and intercept in each redshift bin with their trends, and then each bin's sources and line.

    Args:
        relation: What `MassRelation.calibrate` returned.
        axes: Two, and one more for each redshift bin.
    """
    if relation.bins is None:
        raise InputError("This relation was not fitted here. Make one with MassRelation.calibrate.")
    bins = relation.bins
    axes = style.panels(axes, 2 + len(bins), "", "", sharey=False)
    z = np.array([bins["z_low"][0], bins["z_high"][-1]])
    for ax, name, unit in zip(axes, "ab", ("dex / mag", "dex"), strict=False):
        ax.errorbar(
            bins["z"], bins[name], bins[f"{name}_error"], fmt="o", markersize=4, color=style.colour(0)
        )
        ax.plot(z, np.polyval(getattr(relation, name), z), color=style.colour(1))
        ax.set(xlabel="redshift", ylabel=f"${name}$ / ({unit})")
    for ax, row, (magnitude, mass) in zip(axes[2:], bins, relation.points, strict=True):
        ends = np.array([magnitude.min(), magnitude.max()])
        ax.plot(magnitude, mass, ".", markersize=2, color=style.colour(0), rasterized=True)
        ax.plot(ends, row["a"] * ends + row["b"], color=style.colour(1))
        ax.set(xlabel="$M_K$ / AB mag", ylabel=r"log ($M_*$ / M$_\odot$)")
        ax.set_title(f"{row['z_low']:g} ≤ z < {row['z_high']:g}", fontsize="medium")
    return axes
