"""Errors and significances of counts."""

import numpy as np
import xarray as xr
from scipy.special import gammainccinv, gammaincinv, ndtr
from scipy.stats import poisson

from lfbayes.numerics import Array

_TAIL = ndtr(-1)


def gehrels(n: Array) -> tuple[Array, Array]:
    """The 1σ limits on a Poisson mean (Gehrels 1986), for any real number of counts."""
    return np.where(n > 0, gammaincinv(np.maximum(n, 1e-300), _TAIL), 0), gammainccinv(n + 1, _TAIL)


def weighted_estimate(
    name: str, n: Array, total: Array, squares: Array, dims: tuple[str, ...], empty: Array | float = np.nan
) -> dict[str, xr.Variable]:
    """A sum of weights with its limits, which are Σw²/Σw times those of N_eff = (Σw)²/Σw².

    `empty` is the weight that one source would have in a bin that has none.
    """
    with np.errstate(all="ignore"):
        n_eff, weight = np.where(n > 0, total**2 / squares, 0), np.where(n > 0, squares / total, empty)
    lower, upper = (weight * limit for limit in gehrels(n_eff))
    columns = {name: total, "lower": lower, "upper": upper, "n": n, "n_eff": n_eff}
    return {label: xr.Variable(dims, values) for label, values in columns.items()}


def tails(observed: Array, expected: Array) -> tuple[Array, Array]:
    """The chances of fewer and of more counts than observed. Each has half the chance of as many."""
    half = poisson.pmf(observed, expected) / 2
    return poisson.cdf(observed - 1, expected) + half, poisson.sf(observed, expected) + half
