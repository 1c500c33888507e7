"""A small, seeded calibration, and one that must fail."""

import matplotlib.pyplot as plt
import pymc as pm
import pytest

import lfbayes as lfb
from tests.builders import tiers

SETTINGS = {
    "priors": {"log_l_star": 24.3, "sigma": 1.0},
    "mocks": 60,
    "sources": (30, 3000),
    "draws": 200,
    "particles": 200,
    "workers": 1,
    "progress": False,
}


def test_error_bars_are_calibrated():
    found = lfb.calibrate(tiers(), "pde", **SETTINGS)
    assert found["p_family"] > 0.01
    assert found["trusted"].all()
    assert found["sources"].min() >= 30
    assert list(found["parameter"].values) == ["log_phi_star", "alpha", "alpha_d"]
    assert len(lfb.plots.ranks(found)) == 3
    plt.close("all")


def test_the_doubled_likelihood_fails():
    def doubled(model):
        pm.Potential("again", model["poisson_process"])

    found = lfb.calibrate(tiers(), "pde", extend=doubled, **SETTINGS | {"mocks": 120})
    assert found["p_family"] < 0.01
    assert found["coverage"].sel(level=0.68).mean() == pytest.approx(0.52, abs=0.08)
