"""Figures show the numbers that the derived functions give, on the axes that they are given."""

import astropy.units as u
import matplotlib.pyplot as plt
import numpy as np
import pytest

import lfbayes as lfb
from tests.populations import AWKWARD, magnitude_fit, plain_fit, reference_fit, split_fit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def labelled(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_data()


def test_phi_is_drawn_on_the_users_axes_with_its_points():
    _, axes = plt.subplots(1, 2)
    returned = lfb.plots.luminosity_function({"fit": plain_fit()}, [0.5, 1, 2], axes=axes)
    assert list(returned) == list(axes)
    x, y = labelled(axes[1], "fit")
    z = lfb.sample_of(plain_fit()).sources["z"]
    phi = lfb.luminosity_function(plain_fit(), np.median(np.array(z[(z >= 1) & (z <= 2)])), x)
    np.testing.assert_allclose(y, np.log10(phi.median(("chain", "draw"))[0]))
    assert sum(int(text.get_text()) for text in axes[1].texts) == np.sum((z >= 1) & (z <= 2))
    assert "Mpc$^{-3}$ dex$^{-1}$" in axes[0].get_ylabel() and "W Hz" in axes[0].get_xlabel()
    assert "extrapolated" in [text.get_text() for text in axes[0].get_legend().texts]


def test_published_functions_are_converted_to_the_results_frame():
    (ax,) = lfb.plots.luminosity_function(
        [lfb.published("willott01"), plain_fit()], [0.999, 1.001], points=False
    )
    x, y = labelled(ax, "Willott+01")
    converted = lfb.luminosity_function(lfb.published("willott01", plain_fit()), 1, x)
    np.testing.assert_allclose(y, np.log10(converted[0, 0, 0]), atol=0.005)


def test_published_functions_need_no_sample():
    functions = [lfb.published("ceraj18"), lfb.published("novak18_sfg")]
    assert len(lfb.plots.luminosity_function(functions)) == 3
    flux = [1, 10] * u.mJy
    _, y = labelled(lfb.plots.source_counts(functions, flux), "Ceraj+18")
    np.testing.assert_allclose(y, np.log10(lfb.source_counts(functions[0], flux)[0, 0]))


def test_magnitudes_run_from_faint_to_bright():
    ax = lfb.plots.luminosity_function(magnitude_fit())[0]
    assert ax.xaxis_inverted() and -29 <= min(ax.get_xlim()) < max(ax.get_xlim()) <= -22
    assert "mag$^{-1}$" in ax.get_ylabel()
    assert lfb.plots.coverage(magnitude_fit()).get_ylim() == pytest.approx((-22, -29))
    assert "d$N$/d$m$" in lfb.plots.source_counts(magnitude_fit()).get_ylabel()


def test_density_shades_beyond_the_sources():
    z = np.linspace(0.1, 6, 30)
    ax = lfb.plots.density(plain_fit(), "kinetic", z=z, log_l_range=(25, 28), f=4)
    density = lfb.kinetic_luminosity_density(plain_fit(), z, (25, 28), f=4, extrapolate=True)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.log10(density.median(("chain", "draw"))))
    assert 2.9 < ax.patches[-1].get_x() <= 3


def test_users_names_stay_text():
    figure = lfb.plots.coverage(split_fit()).figure
    figure.canvas.draw()
    first, second = (text.get_text() for text in figure.legends[0].texts)
    assert first.startswith(AWKWARD) and second.lstrip("\N{ZERO WIDTH SPACE}").startswith(r"_wide \$1\$")
    legend = lfb.plots.corner(split_fit())[0, 0].get_legend()
    assert [text.get_text()[-4:] for text in legend.texts] == ["_low", r"gh\$"]


def test_overlay_takes_logarithms_only_where_told():
    table = {"flux": [10, 1, 100], "counts": [2.0, 1.0, np.nan]}
    ax = lfb.plots.overlay(plt.subplots()[1], table, "flux", "counts", linear="x", curve=True, label="mine")
    np.testing.assert_allclose(labelled(ax, "mine"), [[0, 1], [1, 2]])
    with pytest.raises(lfb.InputError, match="Did you mean 'flux'"):
        lfb.plots.overlay(ax, table, "Flux", "counts")


def test_bad_requests_name_their_cause():
    with pytest.raises(lfb.InputError, match="another reference or cosmology"):
        lfb.plots.density([plain_fit(), magnitude_fit()])
    with pytest.raises(lfb.InputError, match="11 panels, but got 1"):
        lfb.plots.redshift_distribution(reference_fit("pde"), axes=plt.subplots()[1])
    with pytest.raises(lfb.InputError, match="Unknown scalar parameter"):
        lfb.plots.corner(plain_fit(), ["gamma1"])
