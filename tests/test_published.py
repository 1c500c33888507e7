"""Published functions, and their conversion to other frames."""

import astropy.units as u
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, Planck18
from astropy.table import Table

import lfbayes as lfb
from lfbayes.models.published import PUBLISHED
from tests.populations import plain_fit


@pytest.mark.parametrize("cosmology", [Planck18, FlatLambdaCDM(H0=50, Om0=1)])
@pytest.mark.parametrize("reference", [151 * u.MHz, 1.4 * u.GHz])
def test_willott_predicts_its_own_surveys_in_any_frame(reference, cosmology):
    surveys = [
        lfb.Survey(
            name, area=area * u.sr, band=lfb.Radio(mhz * u.MHz, -0.8), selection=lfb.FluxLimit(*limits * u.Jy)
        )
        for name, area, mhz, limits in [
            ("7C", 0.022, 151, [0.5]),
            ("6CE", 0.103, 151, [2, 3.93]),
            ("3CRR", 4.23, 178, [10.9]),
        ]
    ]
    willott = lfb.published("willott01", reference=reference, cosmology=cosmology)
    np.testing.assert_allclose(lfb.expected_number(willott, surveys)[0, 0], [132, 58, 174], rtol=0.03)


@pytest.mark.parametrize(
    ("name", "density", "luminosity"),
    [
        ("mauch07", 0, 0),
        ("mcalpine13", 0, 1.18),
        ("smolcic17_pde", 2.00 - 0.60 * 2, 0),
        ("smolcic17_ple", 0, 2.88 - 0.84 * 2),
        ("ceraj18", 0, 1.97 - 0.46 * 2),
        ("novak18_agn", 0, 2.86 - 0.70 * 2),
        ("ocran21_pde", 2.25 - 0.63 * 2, 0),
        ("ocran21_ple", 0, 3.45 - 0.55 * 2),
    ],
)
def test_the_knee_of_mauch_and_sadler_moves_as_published(name, density, luminosity):
    knee = 24.59 + luminosity * np.log10(3) - 0.7 * np.log10(150 / 1400)
    phi = lfb.luminosity_function(lfb.published(name, reference=150 * u.MHz), z=2, log_l=knee)
    assert phi.item() == pytest.approx(2.5 * 10**-5.5 / 2 * 3**density)


def test_star_forming_galaxies_at_their_knee():
    phi = lfb.luminosity_function(lfb.published("novak18_sfg"), z=1, log_l=np.log10(1.85e21 * 2**2.66))
    assert phi.item() == pytest.approx(3.55e-3 * np.exp(-(np.log10(2) ** 2) / (2 * 0.63**2)))


def test_a_hubble_constant_rescales_luminosity_and_density():
    own, halved = (lfb.published("ceraj18", cosmology=FlatLambdaCDM(H0=h, Om0=0.3)) for h in (70, 35))
    expected = lfb.luminosity_function(own, 1, 24).item() / 8
    assert lfb.luminosity_function(halved, 1, 24 + np.log10(4)).item() == pytest.approx(expected)


def test_fotopoulou_predicts_its_own_sample(data):
    expected = lfb.expected_number(lfb.published("fotopoulou16", lfb.Sample.from_card("fotopoulou2016")))
    assert expected.sum() == pytest.approx(1091, rel=0.005)


def test_mauch_and_sadler_passes_through_its_own_points(data):
    table = Table.read(data / "published_binned_lfs" / "mauch_sadler_table5.csv")
    table = table[table["N_RLAGN"].filled(0) > 100]
    phi = lfb.luminosity_function(lfb.published("mauch07"), 0, table["log10_P1p4GHz"])
    np.testing.assert_allclose(np.log10(phi.values.ravel() / 2.5), table["log10RLF_RLAGN"], atol=0.15)


def test_unconfirmed_pairings_are_marked():
    marked = {name.split("_")[0] for name, entry in PUBLISHED.items() if "†" in entry.label}
    assert marked == {"mcalpine13", "smolcic17", "ocran21"}


def test_bad_requests_name_their_cause():
    with pytest.raises(lfb.InputError, match="Did you mean 'willott01'"):
        lfb.published("willot01")
    with pytest.raises(lfb.InputError, match="cannot be converted to radio"):
        lfb.published("fotopoulou16", plain_fit())
    with pytest.raises(lfb.InputError, match="has no surveys"):
        lfb.expected_number(lfb.published("ceraj18"))
