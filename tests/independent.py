"""The mathematics again, in plain NumPy, SciPy and astropy, for tests to check the library against."""

from functools import cache

import astropy.units as u
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from scipy.integrate import simpson

COSMOLOGY = FlatLambdaCDM(H0=70, Om0=0.3)
Z_RANGE, LOG_L_RANGE = (0.01, 4.0), (21.0, 30.0)
SADLER = {
    "log_phi_star": -5.0,
    "log_l_star": 24.3,
    "alpha": 1.55,
    "sigma": 1.0,
    "alpha_d": -0.5,
    "alpha_l": 2.0,
}


def sadler(log_l, z, p=SADLER):
    x = 10 ** (log_l - p["log_l_star"]) / (1 + z) ** p["alpha_l"]
    local = (
        10 ** p["log_phi_star"]
        * x ** (1 - p["alpha"])
        * np.exp(-(np.log10(1 + x) ** 2) / 2 / p["sigma"] ** 2)
    )
    return (1 + z) ** p["alpha_d"] * local


def luminosity(flux_jy, z, alpha=-0.7, mhz=1400):
    """log10 L at 1.4 GHz, in W/Hz."""
    power = 4 * np.pi * COSMOLOGY.luminosity_distance(z) ** 2 * flux_jy * u.Jy
    return np.log10(power.to_value(u.W / u.Hz) * (1400 / mhz) ** alpha * (1 + z) ** (-1 - alpha))


def volume(z):
    return COSMOLOGY.differential_comoving_volume(z).value


@cache
def _redshifts(low, high):
    z = np.geomspace(low, high, 601)
    return z, volume(z)


def expected(phi, area_sr, faintest, brightest=np.inf, chance=None, alpha=-0.7, mhz=1400, z_range=Z_RANGE):
    """Λ by Simpson's rule, for true fluxes between two limits and a further chance(flux, z)."""
    z, dv = _redshifts(*z_range)
    unit = luminosity(1.0, z, alpha, mhz)
    low, high = (np.clip(unit + np.log10(flux), *LOG_L_RANGE) for flux in (faintest, brightest))
    log_l = np.linspace(low, high, 1601)
    density = phi(log_l, z) * (1 if chance is None else chance(10 ** (log_l - unit), z))
    along_l = simpson(density, dx=1 / 1600, axis=0) * (high - low)
    return area_sr * simpson(along_l * dv * z, x=np.log(z))


def redshift_term(phi, flux_jy, likelihood, selection=lambda z: 1):
    """ln ∫ φ w dz − ln ∫ w dz for one source, on a very fine grid."""
    z = np.linspace(*Z_RANGE, 200_001)
    log_l = luminosity(flux_jy, z)
    weight = (
        likelihood(z) * selection(z) * volume(z) * ((log_l >= LOG_L_RANGE[0]) & (log_l <= LOG_L_RANGE[1]))
    )
    return np.log(np.trapezoid(phi(log_l, z) * weight) / np.trapezoid(weight))
