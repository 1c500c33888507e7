"""Groups, stellar masses and field-to-field scatter."""

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import lfbayes as lfb
from tests.builders import log_evidence, pulls, quick_fit, sample, survey, tiers
from tests.independent import COSMOLOGY, SADLER, expected, luminosity, sadler

SHAPE = {"log_l_star": 24.3, "alpha": 1.55, "sigma": 1.0}
MODEL = lfb.model("pde", priors=SHAPE)


def two_groups(alpha_d, size=6, **options):
    planned = tiers(size).split("log_mass", bins=[10.2, 11, np.inf])
    return lfb.simulate(planned, MODEL, {"log_phi_star": [-4.6, -4.9], "alpha_d": alpha_d}, seed=1, **options)


def test_a_difference_in_evolution_is_recovered():
    found = lfb.compare_groups(two_groups([0.2, -0.4], size=10), MODEL, seed=1, progress=False)
    difference = found.differences["alpha_d"]
    assert difference.dims == ("chain", "draw", "pair")
    assert difference.mean() == pytest.approx(-0.6, abs=3 * difference.std().item())
    assert difference.std() < 0.15
    assert found.log_bayes_factor > 3


def test_equal_populations_favour_the_shared_model():
    mock = two_groups(0.2, redshifts=lfb.MockRedshifts(0.7, 0.05), size=2)
    found = lfb.compare_groups(mock, MODEL, seed=1, draws=1000, particles=300, progress=False)
    assert found.log_bayes_factor < -1
    assert found.shared["posterior"]["alpha_d"].dims == ("chain", "draw")


def test_a_joint_fit_with_nothing_shared_is_the_separate_fits(tmp_path):
    mock = two_groups([0.2, -0.4], size=1)
    joint = lfb.load(lfb.save(quick_fit(mock, MODEL), tmp_path / "joint.nc"))
    apart = sum(log_evidence(quick_fit(group, MODEL)) for group in mock.groups.values())
    assert log_evidence(joint) == pytest.approx(apart, abs=0.04)
    assert list(lfb.number_density(joint, z=1)["group"].values) == ["10.2 to 11", "≥ 11"]


def test_pooling_against_quadrature():
    planned = sample(survey(area=2e-4)).split("kind", labels=list("abc"))
    fixed = SADLER | {"log_phi_star": (-6, -4)}
    mock = lfb.simulate(planned, "sadler02", SADLER | {"log_phi_star": [-5.1, -5, -4.8]}, seed=1)
    result = quick_fit(mock, lfb.model("sadler02", priors=fixed).across_groups(pooled=["log_phi_star"]))

    level, mean, spread = (
        np.linspace(-6, -4, 2001),
        np.linspace(-5.995, -4.005, 200),
        np.linspace(0.005, 0.495, 50),
    )
    prior = stats.norm.pdf(level[:, None, None], mean[:, None], spread)
    prior /= prior.sum(axis=0)
    total, marginal = 0, 1
    for group in mock.groups.values():
        table = group.surveys[0].catalogue
        at_truth = np.log(sadler(luminosity(np.array(table["flux"]), table["z"]), np.array(table["z"]))).sum()
        curve = (
            at_truth
            + len(table) * np.log(10) * (level + 5)
            - expected(sadler, 2e-4, 1e-3) * 10 ** (level + 5)
        )
        total, marginal = total + curve.max(), marginal * np.tensordot(np.exp(curve - curve.max()), prior, 1)
    assert log_evidence(result) == pytest.approx(total + np.log(marginal.mean()), abs=0.05)


def test_evidence_with_eleven_density_factors_against_quadrature():
    fields = sample(*(survey(name=str(n), area=4e-4, cosmic_variance="fitted") for n in range(11)))
    mock = lfb.simulate(fields, "sadler02", SADLER | {"field_scatter": 0.2}, seed=1)
    result = quick_fit(mock, "sadler02", priors=SADLER | {"log_phi_star": (-6, -4)})

    ln_total, level = np.linspace(-2.5, 2.5, 1001), np.linspace(-5.4, -4.6, 161)
    scatter = np.linspace(0.005, 0.495, 50)
    prior = (
        stats.norm.pdf(ln_total[:, None, None], np.log(10) * (level[:, None] + 5) - scatter**2 / 2, scatter)
        * 0.005
    )
    total, marginal = np.log(sadler(np.array(mock.sources["log_l"]), np.array(mock.sources["z"]))).sum(), 1
    for own in mock.surveys:
        curve = len(own.catalogue) * ln_total - expected(sadler, 4e-4, 1e-3) * np.exp(ln_total)
        total, marginal = total + curve.max(), marginal * np.tensordot(np.exp(curve - curve.max()), prior, 1)
    assert log_evidence(result) == pytest.approx(
        total + np.log(marginal.mean(axis=1).sum() * 0.005 / 2), abs=0.05
    )
    mean = np.average(scatter, weights=marginal.sum(axis=0))
    assert abs(pulls(result, {"field_scatter": mean})["field_scatter"]) < 0.1


def test_a_flux_scale_is_recovered_with_photometric_redshifts():
    fields = sample(survey(name="known", area=0.01), survey(name="doubtful", area=0.01, flux_scale_error=0.3))
    truth = {"log_flux_scale": 0.1}
    mock = lfb.simulate(
        fields, "sadler02", SADLER | truth, seed=1, redshifts={"doubtful": lfb.MockRedshifts(0.3)}
    )
    result = quick_fit(mock, "sadler02", priors=SADLER | {"log_phi_star": (-6, -4)}, draws=400, particles=200)
    assert abs(pulls(result, truth)["log_flux_scale"]) < 3
    assert result["posterior"]["log_flux_scale"].std() < 0.02


def test_stellar_masses():
    relation, z = lfb.MassRelation(), np.array([0.5, 2.0])
    absolute = relation.log_mass([-24, -25], z, kind="absolute", system="AB")
    np.testing.assert_allclose(absolute, (0.0224 * z - 0.503) * [-24, -25] + 0.3226 * z - 0.711)
    apparent = np.array([-24, -25]) + COSMOLOGY.distmod(z).value - 2.5 * np.log10(1 + z)
    np.testing.assert_allclose(
        relation.log_mass((apparent - 1.85) * u.mag, z, kind="apparent", system="Vega"), absolute
    )
    assert np.isnan(relation.log_mass(np.ma.masked_invalid([np.nan]), 1, kind="absolute", system="AB"))
    with pytest.raises(lfb.InputError, match="kind"):
        relation.log_mass(apparent, z, kind="absolute", system="AB")


def test_the_mass_relation_is_recovered():
    rng = np.random.default_rng(1)
    z, magnitude = rng.uniform(0, 3, 20_000), rng.normal(-24, 1, 20_000)
    mass = (0.03 * z - 0.5) * magnitude + 0.4 * z - 0.8 + rng.normal(0, 0.05, 20_000)
    relation = lfb.MassRelation.calibrate(magnitude, mass, z, z_bins=np.linspace(0, 3, 7), system="AB")
    np.testing.assert_allclose(relation.a, (0.03, -0.5), atol=0.003)
    np.testing.assert_allclose(relation.b, (0.4, -0.8), atol=0.07)
    assert len(lfb.plots.mass_relation(relation)) == 8
    plt.close("all")
    with pytest.raises(lfb.InputError, match="Widen"):
        lfb.MassRelation.calibrate(magnitude, mass, z, z_bins=[0, 3, 4], system="AB")
