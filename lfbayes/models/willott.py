"""Model C of Willott et al. (2001): a faint and a bright population, each with its own evolution."""

import pytensor.tensor as pt

from lfbayes.models.formula import Tensor
from lfbayes.models.priors import AroundRange, Prior, Uniform
from lfbayes.models.shapes import AMPLITUDE
from lfbayes.numerics import LN10


def willott01(
    log_l: Tensor,
    z: Tensor,
    log_phi_low: Tensor,
    log_l_low: Tensor,
    alpha_low: Tensor,
    k_low: Tensor,
    z_low: Tensor,
    log_phi_high: Tensor,
    log_l_high: Tensor,
    alpha_high: Tensor,
    z_high: Tensor,
    width_below: Tensor,
    width_above: Tensor,
) -> Tensor:
    """ln φ per dex."""
    ln_low, ln_high = LN10 * (log_l - log_l_low), LN10 * (log_l - log_l_high)
    low = LN10 * log_phi_low - alpha_low * ln_low - pt.exp(ln_low)
    high = LN10 * log_phi_high - alpha_high * ln_high - pt.exp(-ln_high)
    width = pt.where(z < z_high, width_below, width_above)
    return pt.logaddexp(
        low + k_low * pt.log1p(pt.minimum(z, z_low)), high - 0.5 * pt.sqr((z - z_high) / width)
    )


PRIORS: dict[str, Prior] = {
    "log_phi_low": AMPLITUDE,
    "log_l_low": AroundRange(0, 0),
    "alpha_low": Uniform(-0.5, 2),
    "k_low": Uniform(-5, 10),
    "z_low": Uniform(0.05, 4),
    "log_phi_high": AMPLITUDE,
    "log_l_high": AroundRange(0, 0),
    "alpha_high": Uniform(0.3, 4),
    "z_high": Uniform(0.3, 5),
    "width_below": Uniform(0.1, 4),
    "width_above": Uniform(0.1, 4),
}
