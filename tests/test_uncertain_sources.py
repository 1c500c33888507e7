"""Each kind of measurement error, against brute-force quadrature."""

import astropy.units as u
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import simpson
from scipy.stats import norm

import lfbayes as lfb
from tests import independent
from tests.builders import sample, survey
from tests.composite import ANSWERS, composite
from tests.independent import SADLER, expected, luminosity, redshift_term, sadler

LIKELIHOOD = lfb.PhotoZ(distributions="likelihood")
GRID = np.linspace(0, 5, 2001)


def sources_term(catalogue, model="sadler02", parameters=SADLER, **options):
    """Σ of the sources' terms: the survey is too small to expect any source."""
    return lfb.log_likelihood(sample(survey(catalogue, area=1e-14, limit=1e-5, **options)), model, parameters)


def one(flux=2e-3, **columns):
    return {"flux": [flux] * u.Jy, **{name: np.ma.masked_invalid([value]) for name, value in columns.items()}}


def two_peaks(z):
    return norm.pdf(z, 0.4, 0.03) + 0.3 * norm.pdf(z, 2.9, 0.25)


@given(z=st.floats(0.05, 3.9), log_sigma=st.floats(-3, 0), log_flux=st.floats(-3.5, 0))
def test_gaussian_redshift(z, log_sigma, log_flux):
    sigma, flux = 10**log_sigma, 10**log_flux
    truth = redshift_term(sadler, flux, lambda true: norm.pdf(z, true, sigma))
    assert sources_term(one(flux, z=z, z_error=sigma)) == pytest.approx(truth, abs=1e-3)


@pytest.mark.parametrize(
    ("columns", "options", "likelihood"),
    [
        ({"z": 1.2, "z_error_scaled": 0.1}, {}, lambda z: norm.pdf(1.2, z, 0.1 * (1 + z))),
        ({"z": -0.05, "z_error_scaled": 0.1}, {}, lambda z: norm.pdf(-0.05, z, 0.1 * (1 + z))),
        (
            {"z": 1.2},
            {"photo_z": lfb.PhotoZ(bias=0.03, scatter=0.05, outliers=0.1)},
            lambda z: 0.9 * norm.pdf(1.2, z + 0.03 * (1 + z), 0.05 * (1 + z)) + 0.1 / 3.99,
        ),
        (
            {"z": 1.0, "z_error_low": 0.1, "z_error_high": 0.5},
            {},
            lambda z: np.exp(-0.5 * ((z - 1) / np.where(z < 1, 0.1, 0.5)) ** 2),
        ),
        ({"z_pdf": two_peaks(GRID), "z_grid": GRID}, {"photo_z": LIKELIHOOD}, two_peaks),
        (
            {"z_pdf": [0, 5, 1, 0.5], "z_grid": [0.2, 0.5, 1.5, 3]},
            {"photo_z": LIKELIHOOD},
            lambda z: np.interp(z, [0.2, 0.5, 1.5, 3], [0, 5, 1, 0.5], right=0),
        ),
        (
            {"z_pdf": two_peaks(GRID) * np.exp(-GRID)},
            {"photo_z": lfb.PhotoZ(distributions="posterior", prior=(GRID, np.exp(-GRID)), grid=GRID)},
            two_peaks,
        ),
        (
            {"z_samples": norm.ppf((np.arange(20_000) + 0.5) / 20_000, 1.5, 0.2)},
            {"photo_z": LIKELIHOOD},
            lambda z: norm.pdf(z, 1.5, 0.2),
        ),
        ({"z": np.nan, "z_lower": 1.7}, {}, lambda z: z > 1.7),
        ({"z": np.nan}, {}, np.ones_like),
    ],
)
@pytest.mark.parametrize("flux", [2e-5, 2e-3, 30])
def test_each_kind_of_redshift(columns, options, likelihood, flux):
    truth = redshift_term(sadler, flux, likelihood)
    assert sources_term(one(flux, **columns), **options) == pytest.approx(truth, abs=1e-3)


@pytest.mark.parametrize("model", ["ldde", "willott01"])
@pytest.mark.parametrize("sigma", [0.003, 0.02, 0.3])
def test_redshift_on_a_kink_of_the_model(model, sigma):
    from benchmarks.plain_likelihood import FORMULAE

    best = ANSWERS[model]["max_likelihood_point"]
    z, flux = (
        (best["z_low"], 0.01) if model == "willott01" else (1.0, 10 ** (best["log_l_a"] - luminosity(1, 1.0)))
    )

    def phi(log_l, z):
        return np.exp(FORMULAE[model](log_l, z, np.log1p(z), best, np))

    with np.errstate(divide="ignore"):
        truth = redshift_term(phi, flux, lambda true: norm.pdf(z, true, sigma))
    assert sources_term(one(flux, z=z, z_error=sigma), model, best) == pytest.approx(truth, abs=1e-3)


def test_redshift_completeness_enters_once():
    table = {"flux": [2e-3, 3e-3] * u.Jy, "z": np.ma.masked_invalid([1.0, np.nan])}
    known, first = ([0, 4], [1, 0.2]), np.log(sadler(luminosity(2e-3, 1.0), 1.0))

    def chance(z):
        return 1 - 0.2 * z

    left_out = sample(survey(table, also=[lfb.RedshiftCompleteness(*known)]))
    assert len(left_out) == 1
    truth = first - expected(sadler, 1e-3, 1e-3, chance=lambda flux, z: chance(z))
    assert lfb.log_likelihood(left_out, "sadler02", SADLER) == pytest.approx(truth, abs=3e-3)

    kept = sample(survey(table, also=[lfb.RedshiftCompleteness(*known, missing="keep")]))
    truth = first + redshift_term(sadler, 3e-3, lambda z: 1 - chance(z)) - expected(sadler, 1e-3, 1e-3)
    assert lfb.log_likelihood(kept, "sadler02", SADLER) == pytest.approx(truth, abs=3e-3)


@pytest.mark.parametrize("noise", [None, lfb.FluxNoise(fraction=0.15), lfb.FluxNoise(1e-4 * u.Jy, 0.1)])
@pytest.mark.parametrize("signal_to_noise", [3, 5, 40])
def test_flux_error_reaches_down_to_the_range(noise, signal_to_noise):
    log_l = np.linspace(21, 27, 200_001)
    true = 10 ** (log_l - luminosity(1, 1.0))
    kernel = norm.pdf(2e-3, true, 2e-3 / signal_to_noise if noise is None else noise.sigma(true))
    truth = np.log(np.trapezoid(sadler(log_l, 1.0) * kernel) / np.trapezoid(kernel))
    table = one(z=1.0) | {"flux_error": [2e-3 / signal_to_noise] * u.Jy}
    assert sources_term(table, noise=noise) == pytest.approx(truth, abs=1e-3)


def test_flux_and_redshift_errors_together():
    z = np.linspace(0.01, 4, 1201)
    log_l = np.linspace(21, 28, 4001)[:, None]
    kernel = (
        norm.pdf(2e-3, 10 ** (log_l - luminosity(1, z)), 4e-4) * norm.pdf(1, z, 0.3) * independent.volume(z)
    )
    truth = np.log(simpson(simpson(sadler(log_l, z) * kernel)) / simpson(simpson(kernel)))
    assert sources_term(one(z=1.0, z_error=0.3) | {"flux_error": [4e-4] * u.Jy}) == pytest.approx(
        truth, abs=1e-3
    )


def expected_number(catalogue, parameters=SADLER, **options):
    """Λ, from how ln 𝓛 changes with the area."""
    small, large = (sample(survey(catalogue, area=area, **options)) for area in (1e-3, 2e-3))
    return lfb.log_likelihood(small, "sadler02", parameters) - lfb.log_likelihood(
        large, "sadler02", parameters
    )


def test_the_cut_is_on_measured_flux():
    table = one(z=1.0) | {"flux_error": [3e-4] * u.Jy}
    truth = expected(sadler, 1e-3, 1e-12, chance=lambda flux, z: norm.cdf((flux - 1e-3) / 3e-4))
    assert expected_number(table) == pytest.approx(truth, rel=2e-5)
    assert truth > 1.01 * expected(sadler, 1e-3, 1e-3)


def test_a_completeness_curve_gets_no_further_noise():
    curve = lfb.Completeness([1, 2, 5] * u.mJy, [0, 0.5, 1])
    noisy = one(3e-3, z=1.0) | {"flux_error": [2e-4] * u.Jy}
    for limit in (None, 1e-3):
        plain = expected_number(one(3e-3, z=1.0), limit=limit, also=[curve])
        assert expected_number(noisy, limit=limit, also=[curve]) == pytest.approx(plain, rel=1e-5)


def test_windows_cut_on_the_measured_redshift():
    table = one(z=1.0, z_error_scaled=0.08)

    def chance(flux, z):
        return norm.cdf(2, z, 0.08 * (1 + z)) - norm.cdf(0.5, z, 0.08 * (1 + z))

    found = expected_number(table, also=[lfb.RedshiftWindows([(0.5, 2)])])
    assert found == pytest.approx(expected(sadler, 1e-3, 1e-3, chance=chance), rel=1e-4)


def test_spectral_indices():
    parameters = SADLER | {"spectral_index_mean": -0.6, "spectral_index_scatter": 0.3}
    table = {
        "flux": [0.5, 0.8] * u.Jy,
        "z": [1.0, 0.6],
        "spectral_index": np.ma.masked_invalid([-1.0, np.nan]),
    }
    pulls, weights = np.polynomial.hermite_e.hermegauss(15)
    alphas, weights = -0.6 + 0.3 * pulls, weights / weights.sum()
    truth = np.log(sadler(luminosity(0.5, 1.0, -1.0, 178), 1.0) * norm.pdf(-1, -0.6, 0.3))
    truth += np.log(sadler(luminosity(0.8, 0.6, alphas, 178), 0.6) @ weights)
    truth -= np.array([expected(sadler, 0.1, 0.3, alpha=alpha, mhz=178) for alpha in alphas]) @ weights
    fitted = sample(survey(table, area=0.1, limit=0.3, mhz=178))
    assert lfb.log_likelihood(fitted, "sadler02", parameters) == pytest.approx(truth, abs=5e-3)


def test_free_photo_z_settings_leave_the_constant_alone():
    table = {"flux": [2e-3, 3e-3] * u.Jy, "z": [1.2, 0.7], "z_spec": np.ma.masked_invalid([np.nan, 0.65])}
    free = lfb.PhotoZ(bias=(-0.1, 0.1), scatter=(0.02, 0.2), outliers=(0, 0.4))
    z = np.linspace(0.01, 4, 20_001)
    along = sadler(luminosity(2e-3, z), z) * independent.volume(z) * (luminosity(2e-3, z) > 21)
    found, truths = [], []
    for bias, scatter, outliers in [(0.0, 0.1, 0.1), (0.05, 0.03, 0.3), (-0.08, 0.19, 0.01)]:

        def density(measured, true, bias=bias, scatter=scatter, outliers=outliers):
            return (1 - outliers) * norm.pdf(
                measured, true + bias * (1 + true), scatter * (1 + true)
            ) + outliers / 3.99

        truths.append(np.log(np.trapezoid(along * density(1.2, z), z) * density(0.7, 0.65)))
        settings = {"photo_z_bias": bias, "photo_z_scatter": scatter, "photo_z_outliers": outliers}
        found.append(sources_term(table, parameters=SADLER | settings, photo_z=free))
    np.testing.assert_allclose(np.diff(found), np.diff(truths), atol=1e-3)


def test_density_factor_and_flux_scale():
    table = {"flux": [2e-3, 0.1] * u.Jy, "z": [1.0, 0.3]}
    uncertain = sample(survey(table, cosmic_variance=0.1, flux_scale_error=0.1))
    shifted = SADLER | {
        "log_phi_star": SADLER["log_phi_star"] + 0.05,
        "log_l_star": SADLER["log_l_star"] + 0.03,
    }
    found = lfb.log_likelihood(
        uncertain, "sadler02", SADLER | {"log_density_factor": 0.05, "log_flux_scale": 0.03}
    )
    assert found == pytest.approx(lfb.log_likelihood(sample(survey(table)), "sadler02", shifted), abs=1e-4)


def with_errors(size):
    surveys = []
    for own in composite().surveys:
        table = own.catalogue.copy()
        table["z_error"], table["flux_error"] = size * table["z"], size * table["flux"].quantity
        surveys.append(own.replace(catalogue=table))
    return composite().replace(surveys)


def test_vanishing_errors_give_the_exact_likelihood_and_evidence():
    answer = ANSWERS["ldde"]
    exact = lfb.log_likelihood(composite(), "ldde", answer["max_likelihood_point"])
    gaps = [
        abs(lfb.log_likelihood(with_errors(e), "ldde", answer["max_likelihood_point"]) - exact)
        for e in (1e-2, 1e-5)
    ]
    assert gaps[1] < 2e-3 < gaps[0]
    result = lfb.fit(with_errors(1e-5), "pde", priors=ANSWERS["pde"]["priors"], seed=1, progress=False)
    assert result["evidence"]["log_evidence"].item() == pytest.approx(ANSWERS["pde"]["log_evidence"], abs=0.1)


@pytest.mark.parametrize(
    ("pdf", "problem"),
    [([0, 0, 0], "all zero"), ([1, -1, 1], "negative"), ([1, np.nan, 1], "NaN"), ([1, 1], "length")],
)
def test_a_bad_distribution_names_its_source(pdf, problem):
    pdfs = np.empty(2, object)
    pdfs[:] = [np.array([0, 1.0, 0]), np.array(pdf, float)]
    table = {"id": ["good", "J1234"], "flux": [2, 3] * u.mJy, "z_pdf": pdfs}
    with pytest.raises(lfb.InputError, match=f"J1234.*{problem}"):
        survey(table, photo_z=lfb.PhotoZ(distributions="likelihood", grid=[0.5, 1, 1.5]))


def test_a_distribution_must_say_what_it_is():
    with pytest.raises(lfb.InputError, match="likelihood"):
        survey(one(z_pdf=[0, 1, 0], z_grid=[0.5, 1, 1.5]))


def test_one_index_throughout_is_the_surveys_own():
    table = {"flux": np.arange(2, 8) * u.mJy, "z": np.linspace(0.5, 3, 6)}
    filled = sources_term(table | {"spectral_index": [-0.9] * 6}, mhz=150)
    assert filled == sources_term(table, mhz=150, alpha=-0.9)
