"""Predictive checks, residuals and the pointwise log-likelihood."""

import arviz as az
import astropy.units as u
import numpy as np
import pytest

import lfbayes as lfb
from tests.populations import (
    AWKWARD,
    blurred_fit,
    first_draw,
    indexed_fit,
    magnitude_fit,
    nearly_true,
    plain_fit,
    reference_fit,
    split_fit,
    two_surveys,
)

MCALPINE = {"log_phi_star": -5.10206, "log_l_star": 24.59, "gamma1": 0.49, "gamma2": 1.27, "alpha_l": 1.18}


def test_the_reference_mock_passes_ldde_and_rejects_pde():
    good, bad = (lfb.predictive_checks(reference_fit(model)) for model in ("ldde", "pde"))
    assert good["overall_p_value"] > 0.05 and bad["overall_p_value"] < 0.002
    assert (bad["p_value"] < 0.002).any("survey").all()
    assert abs(lfb.residuals(reference_fit("ldde"))["significance"]).max() < 3.5
    assert abs(lfb.residuals(reference_fit("pde"))["significance"]).max() > 6


@pytest.mark.parametrize("fit", [plain_fit, blurred_fit, indexed_fit, split_fit, magnitude_fit])
def test_true_models_pass_and_every_source_counts(fit):
    checks, residuals, count = lfb.predictive_checks(fit()), lfb.residuals(fit()), len(lfb.sample_of(fit()))
    assert checks["overall_p_value"] > 0.01
    assert abs(residuals["significance"]).max() < 4
    assert checks["observed"].sum() == count
    assert residuals["observed"].sum() == pytest.approx(count)
    assert residuals["expected"].sum() == pytest.approx(checks["expected"].sum().item(), rel=0.01)


def test_a_wrong_evolution_fails_despite_uncertain_redshifts():
    checks = lfb.predictive_checks(nearly_true(lfb.sample_of(blurred_fit()), alpha_d=-1))
    assert checks["p_value"].sel(survey=AWKWARD, check="redshifts") < 0.01


def test_p_values_are_calibrated_with_noise_curves_and_windows():
    selection = [
        lfb.FluxLimit(0.2 * u.mJy),
        lfb.Completeness([0.05, 1] * u.mJy, [0.3, 1]),
        lfb.RedshiftWindows([(0, 0.7), (0.9, 2.5)]),
    ]
    surveys = two_surveys(4, selection=selection, noise=lfb.FluxNoise(0.03 * u.mJy))
    mocks = (
        lfb.simulate(surveys, lfb.model("ple", shape="double_power_law"), MCALPINE, seed=seed)
        for seed in range(8)
    )
    p = np.array([lfb.predictive_checks(lfb.published("mcalpine13", mock))["p_value"] for mock in mocks])
    assert abs(p.mean() - 0.5) < 3 / np.sqrt(12 * p.size)
    assert np.all(abs(p.mean(axis=0) - 0.5) < 3.3 / np.sqrt(12 * len(p)))


@pytest.mark.parametrize("fit", [plain_fit, blurred_fit, indexed_fit, split_fit, magnitude_fit])
def test_cells_sum_to_the_log_likelihood(fit):
    result = fit()
    cells = lfb.with_log_likelihood(result)["log_likelihood"]["sources"]
    exact = lfb.log_likelihood(lfb.sample_of(result), lfb.model_of(result), first_draw(result))
    assert cells[0, 0].sum() == pytest.approx(exact, abs=0.1)
    assert "log_likelihood" not in result.children


def test_arviz_cross_validates_and_ranks():
    results = {model: lfb.with_log_likelihood(reference_fit(model)) for model in ("pde", "ldde")}
    loo = az.loo(results["ldde"], pointwise=True)
    assert loo.pareto_k.max() < 0.7 and 6 < loo.p < 12  # nine parameters
    assert list(az.compare(results).index) == ["ldde", "pde"]
