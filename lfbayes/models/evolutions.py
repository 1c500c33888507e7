"""Evolutions. Each gives ln of the factor on the density and the shift of the shape in log L, or None."""

from collections.abc import Callable

import pytensor.tensor as pt

from lfbayes.models.formula import Tensor
from lfbayes.models.priors import AroundRange, Larger, Ordered, Prior, Uniform
from lfbayes.numerics import LN10

type Evolution = tuple[Tensor, Tensor]


def static() -> Evolution:
    """No evolution."""
    return None, None


def pde(z: Tensor, alpha_d: Tensor) -> Evolution:
    """Pure density evolution."""
    return alpha_d * pt.log1p(z), None


def ple(z: Tensor, alpha_l: Tensor) -> Evolution:
    """Pure luminosity evolution."""
    return None, alpha_l * pt.log1p(z) / LN10


def sadler02(z: Tensor, alpha_d: Tensor, alpha_l: Tensor) -> Evolution:
    """Density and luminosity as powers of 1+z."""
    return pde(z, alpha_d)[0], ple(z, alpha_l)[1]


def novak18(z: Tensor, alpha_d: Tensor, alpha_l: Tensor, beta_d: Tensor, beta_l: Tensor) -> Evolution:
    """Powers of 1+z whose exponents are linear in z."""
    return sadler02(z, alpha_d + beta_d * z, alpha_l + beta_l * z)


def ldde(
    log_l: Tensor, z: Tensor, z_c: Tensor, log_l_a: Tensor, a: Tensor, p1: Tensor, p2: Tensor
) -> Evolution:
    """Luminosity-dependent density evolution, smoothly broken (Fotopoulou et al. 2016)."""
    turn, stretch = _ln_turnover(log_l, z_c, log_l_a, a), pt.log1p(z)
    # The factors in L alone and in z alone are made first, which leaves little to do at each (L, z).
    today = pt.exp((p2 - p1) * turn)
    return p1 * stretch + pt.log1p(today) - pt.log1p(today * pt.exp((p1 - p2) * stretch)), None


def ueda03(
    log_l: Tensor, z: Tensor, z_c: Tensor, log_l_a: Tensor, a: Tensor, p1: Tensor, p2: Tensor
) -> Evolution:
    """Luminosity-dependent density evolution, sharply broken (Ueda et al. 2003)."""
    beyond = pt.maximum(pt.log1p(z) - _ln_turnover(log_l, z_c, log_l_a, a), 0)
    return p1 * pt.log1p(z) + (p2 - p1) * beyond, None


def _ln_turnover(log_l: Tensor, z_c: Tensor, log_l_a: Tensor, a: Tensor) -> Tensor:
    return pt.log1p(z_c * pt.exp(LN10 * a * pt.minimum(log_l - log_l_a, 0)))


def ldle(
    log_l: Tensor,
    z: Tensor,
    log_l_star: Tensor,
    k_evo: Tensor,
    m_ev: Tensor,
    z_top0: Tensor,
    delta_z_top: Tensor,
) -> Evolution:
    """Luminosity-dependent luminosity evolution (Massardi et al. 2010)."""
    z_top = z_top0 + delta_z_top * pt.sigmoid(LN10 * (log_l - log_l_star))
    return None, 2 * k_evo * z * (z_top - z**m_ev / (1 + m_ev) * z_top ** (1 - m_ev))


def lade(z: Tensor, z_c: Tensor, p1: Tensor, p2: Tensor, d: Tensor) -> Evolution:
    """Luminosity and density evolution (Aird et al. 2010). As there, neither factor is 1 at z = 0."""
    ln_ratio = pt.log1p(z_c) - pt.log1p(z)
    return LN10 * d * (1 + z), -pt.logaddexp(p1 * ln_ratio, p2 * ln_ratio) / LN10


_POWER, _POWER_SLOPE = Uniform(-10, 10), Uniform(-3, 3)
_TURNOVER: dict[str, Prior] = {"z_c": Uniform(0.1, 6), "log_l_a": AroundRange(0, 0), "a": Uniform(0, 1.5)}
_MIRRORED: dict[str, Prior] = {"p1": Larger(-10, 15), "p2": Ordered(-10, 15, "p1")}

# Each evolution with its default priors.
EVOLUTIONS: dict[str, tuple[Callable[..., Evolution], dict[str, Prior]]] = {
    "static": (static, {}),
    "pde": (pde, {"alpha_d": _POWER}),
    "ple": (ple, {"alpha_l": _POWER}),
    "sadler02": (sadler02, {"alpha_d": _POWER, "alpha_l": _POWER}),
    "novak18": (
        novak18,
        {"alpha_d": _POWER, "alpha_l": _POWER, "beta_d": _POWER_SLOPE, "beta_l": _POWER_SLOPE},
    ),
    "ldde": (ldde, _TURNOVER | _MIRRORED),
    "ueda03": (ueda03, _TURNOVER | {"p1": Uniform(-10, 15), "p2": Uniform(-10, 15)}),
    "ldle": (
        ldle,
        {
            "k_evo": Uniform(-3, 3),
            "m_ev": Uniform(0, 1),
            "z_top0": Uniform(0.05, 4),
            "delta_z_top": Uniform(0, 4),
        },
    ),
    "lade": (lade, {"z_c": _TURNOVER["z_c"], **_MIRRORED, "d": Uniform(-1.5, 1.5)}),
}
