"""The reference problem's likelihood in vectorised NumPy, sharing no code with lfbayes.

It is what a careful user would hand to a general sampler: 32 × 32 Gauss–Legendre nodes a survey.
"""

import csv
import json
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.cosmology import FlatLambdaCDM

FOLDER = Path(__file__).parent.parent / "tests" / "reference"
LN10 = np.log(10)


def saunders(log_l, p, xp):
    ln_x = LN10 * (log_l - p["log_l_star"])
    return (
        LN10 * p["log_phi_star"]
        + (1 - p["alpha"]) * ln_x
        - 0.5 * (xp.log1p(xp.exp(ln_x)) / LN10 / p["sigma"]) ** 2
    )


def powers(log_l, z, ln_1z, p, xp):
    density, luminosity = (
        p.get(f"alpha_{k}", 0) + (p[f"beta_{k}"] * z if f"beta_{k}" in p else 0) for k in "dl"
    )
    return density * ln_1z + saunders(log_l - luminosity * ln_1z / LN10, p, xp)


def ldde(log_l, z, ln_1z, p, xp):
    turn = xp.log1p(p["z_c"] * xp.exp(LN10 * p["a"] * xp.minimum(log_l - p["log_l_a"], 0)))
    today = xp.exp(p["p1"] * turn) + xp.exp(p["p2"] * turn)
    then = xp.exp(p["p1"] * (turn - ln_1z)) + xp.exp(p["p2"] * (turn - ln_1z))
    return saunders(log_l, p, xp) + xp.log(today / then)


def ldle(log_l, z, ln_1z, p, xp):
    top = p["z_top0"] + p["delta_z_top"] / (1 + xp.exp(LN10 * (p["log_l_star"] - log_l)))
    shift = 2 * p["k_evo"] * z * top * (1 - (z / top) ** p["m_ev"] / (1 + p["m_ev"]))
    return saunders(log_l - shift, p, xp)


def willott01(log_l, z, ln_1z, p, xp):
    a, b = LN10 * (log_l - p["log_l_low"]), LN10 * (log_l - p["log_l_high"])
    low = (
        LN10 * p["log_phi_low"]
        - p["alpha_low"] * a
        - xp.exp(a)
        + p["k_low"] * xp.minimum(ln_1z, xp.log1p(p["z_low"]))
    )
    width = xp.where(z < p["z_high"], p["width_below"], p["width_above"])
    high = (
        LN10 * p["log_phi_high"] - p["alpha_high"] * b - xp.exp(-b) - 0.5 * ((z - p["z_high"]) / width) ** 2
    )
    return xp.maximum(low, high) + xp.log1p(xp.exp(-abs(low - high)))


FORMULAE = {"ldde": ldde, "ldle": ldle, "willott01": willott01}


class PlainLikelihood:
    def __init__(self, model, nodes=32):
        problem = json.loads((FOLDER / "problem.json").read_text())
        with (FOLDER / "sources.csv").open() as file:
            rows = list(csv.DictReader(file))
        self.formula = FORMULAE.get(model, powers)
        cosmology = FlatLambdaCDM(**problem["cosmology"])
        t, w = np.polynomial.legendre.leggauss(nodes)
        t, w = (t + 1) / 2, w / 2
        ends = np.log(problem["z_range"])
        z = np.exp(ends[0] + np.ptp(ends) * t)
        volume = np.ptp(ends) * w * z * cosmology.differential_comoving_volume(z).value
        sources, cloud = [], []
        for survey in problem["surveys"]:

            def log_l(flux, z, survey=survey):
                alpha, ratio = (
                    survey["spectral_index"],
                    problem["reference_frequency_mhz"] / survey["frequency_mhz"],
                )
                power = (4 * np.pi * cosmology.luminosity_distance(z) ** 2 * u.Jy).to_value(u.W / u.Hz)
                return np.log10(power * flux * ratio**alpha * (1 + z) ** (-1 - alpha))

            flux, own_z = np.array(
                [[r["flux_jy"], r["z"]] for r in rows if r["survey"] == survey["name"]], float
            ).T
            sources.append([log_l(flux, own_z), own_z])
            limits = survey["min_flux_jy"], survey["max_flux_jy"] or np.inf
            low, high = (np.clip(log_l(limit, z), *problem["log_l_range"])[:, None] for limit in limits)
            weights = survey["area_sr"] * volume[:, None] * (high - low) * w
            cloud.append([np.ravel(low + (high - low) * t), np.repeat(z, nodes), weights.ravel()])
        sources, cloud = np.hstack(sources), np.hstack(cloud)
        self.count, self.weights = sources.shape[1], cloud[2]
        self.log_l, self.z = np.hstack([sources, cloud[:2]])
        self.ln_1z = np.log1p(self.z)
        np.empty(2**21)  # the allocator trick that lfbayes uses, so that the peers do not page-fault either

    def __call__(self, parameters, xp=np):
        with np.errstate(all="ignore"):
            log_phi = self.formula(self.log_l, self.z, self.ln_1z, parameters, xp)
            return log_phi[: self.count].sum() - xp.exp(log_phi[self.count :]) @ self.weights
