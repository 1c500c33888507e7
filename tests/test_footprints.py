"""Footprints, and sky that surveys share."""

import json

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given, settings
from hypothesis import strategies as st
from mocpy import MOC
from scipy.integrate import quad

import lfbayes as lfb
from lfbayes import Footprint, InputError
from tests.cardfiles import outcomes, read

WEST, EAST = Footprint(ra=(0, 20), dec=(0, 10)), Footprint(ra=(15, 35), dec=(0, 10))
LIMIT = lfb.FluxLimit(1 * u.mJy)


def box_area(width, south, north):
    return np.radians(width) * (np.sin(np.radians(north)) - np.sin(np.radians(south)))


def steradians(footprint):
    return footprint.area.to_value(u.sr)


def survey(name, ra=None, dec=None, selection=LIMIT, frequency=1.4 * u.GHz, **more):
    rows = None
    if ra is not None:
        rows = {"flux": np.full(len(ra), 5) * u.mJy, "z": np.ones(len(ra)), "ra": ra, "dec": dec}
    more = more if "footprint" in more else {"area": 1 * u.deg**2} | more
    return lfb.Survey(name, band=lfb.Radio(frequency), selection=selection, catalogue=rows, **more)


def sample(*surveys):
    return lfb.Sample(surveys, reference=1.4 * u.GHz, z_range=(0.01, 4), log_l_range=(21, 30))


def test_the_area_of_cuts_in_two_systems_matches_an_integral_over_latitude():
    tilt, cut = np.radians(27.4), np.radians(10)  # the Galactic pole's declination in B1950

    def ring(dec):
        edges = (np.sin([cut, -cut]) - np.sin(dec) * np.sin(tilt)) / (np.cos(dec) * np.cos(tilt))
        north, south = np.arccos(np.clip(edges, -1, 1))
        return 2 * (north + np.pi - south) * np.cos(dec)

    expected = quad(ring, np.radians(10), np.pi / 2, points=np.radians([52.6, 72.6]))[0]
    footprint = Footprint(dec=(10, 90), equinox="B1950", abs_galactic_b=(10, 90))
    assert steradians(footprint) == pytest.approx(expected, rel=3e-4)


@settings(max_examples=8)
@given(ra=st.floats(0, 359), dec=st.floats(-80, 60), log_width=st.floats(-2, 2), log_height=st.floats(-2, 1))
def test_areas_are_good_at_any_size_and_across_zero(ra, dec, log_width, log_height):
    width, north = 10**log_width, dec + 10**log_height
    middle = (dec + north) / 2
    hole = Footprint(ra=(ra, (ra + width / 3) % 360), dec=(middle, north))
    footprint = Footprint(ra=(ra, (ra + width) % 360), dec=(dec, north), excluding=hole)
    expected = box_area(width, dec, north) - box_area(width / 3, middle, north)
    assert steradians(footprint) == pytest.approx(expected, rel=1e-3)


def test_a_union_counts_its_overlaps_once():
    far = Footprint(ra=(200, 200.1), dec=(-40, -39.9))
    expected = box_area(35, 0, 10) + box_area(0.1, -40, -39.9)
    assert steradians(Footprint(any_of=[WEST, EAST, far])) == pytest.approx(expected, rel=1e-3)


def test_positions_are_judged_as_astropy_converts_them():
    rng = np.random.default_rng(1)
    sky = SkyCoord(rng.uniform(0, 360, 5000), rng.uniform(-90, 90, 5000), unit="deg")
    old, galactic = sky.fk4, sky.galactic
    expected = (old.dec.deg > 10) & ((old.ra.deg > 300) | (old.ra.deg < 200)) & (galactic.l.deg < 150)
    expected &= galactic.b.deg > -20
    footprint = Footprint(
        ra=[20, 13 + 1 / 3] * u.hourangle,
        dec=(10, 90),
        equinox="B1950",
        galactic_l=(0, 150),
        galactic_b=(-20, 90),
    )
    assert np.array_equal(footprint.contains(sky.ra, sky.dec), expected)


def test_a_scattered_moc_is_measured_and_stored_whole(tmp_path):
    centres = [(10, 0), (100, 70), (250, -60), (300, 30)]
    cones = [MOC.from_cone(ra * u.deg, dec * u.deg, radius=1 * u.deg, max_depth=10) for ra, dec in centres]
    moc = cones[0].union(*cones[1:])
    moc.save(str(tmp_path / "moc.fits"))
    card = read(tmp_path, survey={"footprint": {"moc": {"file": "moc.fits"}}})
    footprint = lfb.Survey.from_plain(json.loads(json.dumps(card.to_plain()))).footprint
    assert steradians(footprint) == pytest.approx(4 * np.pi * moc.sky_fraction)
    assert footprint.contains([10, 12], [0.5, 0]).tolist() == [True, False]
    north = cones[0].sky_fraction / 2 + cones[1].sky_fraction + cones[3].sky_fraction
    assert steradians(Footprint(moc=moc, dec=(0, 90))) == pytest.approx(4 * np.pi * north, rel=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dec": (20, 10)}, "lower < upper"),
        ({"dec": (0, 100)}, "within"),
        ({"ra": (10, 10)}, "two different angles"),
        ({"equinox": "B1900"}, "Unknown equinox"),
        ({"moc": "map.fits"}, "string form"),
        ({"ra": (0, 10), "dec": (0, 10), "excluding": WEST}, "empty"),
    ],
)
def test_bad_footprints(keys, message):
    with pytest.raises(InputError, match=message):
        Footprint(**keys)


def test_the_earlier_survey_keeps_shared_sky_in_sources_and_in_area():
    west = survey("west", [5, 17], [5, 5], footprint=WEST)
    east = survey("east", [17, 30, 50], [5, 5, 5], footprint=EAST, area=100 * u.deg**2)
    both = sample(west, east)
    assert outcomes(both, "west") == {"used": 2}
    assert outcomes(both, "east") == {"used": 1, "outside the footprint": 1, "on sky that west keeps": 1}
    assert both.fields[0].area == pytest.approx(box_area(20, 0, 10))
    assert both.fields[1].area == pytest.approx((75 * u.deg**2).to_value(u.sr), rel=1e-3)
    assert outcomes(sample(east, west), "west") == {"used": 1, "on sky that east keeps": 1}
    assert outcomes(both.without("west"), "east")["used"] == 2


@pytest.mark.parametrize(
    ("first", "second", "frequency", "kept"),
    [
        (lfb.FluxLimit(1 * u.mJy, 9 * u.mJy), lfb.FluxLimit(9 * u.mJy), 1.4 * u.GHz, 1),
        (lfb.FluxLimit(1 * u.mJy, 9 * u.mJy), lfb.FluxLimit(8 * u.mJy), 1.4 * u.GHz, 0.75),
        (lfb.FluxLimit(1 * u.mJy, 9 * u.mJy), lfb.FluxLimit(20 * u.mJy), 1.3 * u.GHz, 1),
        (lfb.FluxLimit(1 * u.mJy, 9 * u.mJy), lfb.FluxLimit(20 * u.mJy), 0.15 * u.GHz, 0.75),
        (lfb.RedshiftWindows([(0, 1), (2, 3)]), lfb.RedshiftWindows([(1, 2)]), 1.4 * u.GHz, 1),
        (lfb.RedshiftWindows([(0, 1), (2, 3)]), lfb.RedshiftWindows([(1, 2.1)]), 1.4 * u.GHz, 0.75),
    ],
)
def test_surveys_that_cannot_hold_the_same_source_both_keep_the_sky(first, second, frequency, kept):
    west = survey("west", selection=first, footprint=WEST)
    east = survey("east", selection=second, frequency=frequency, footprint=EAST)
    assert sample(west, east).fields[1].area == pytest.approx(kept * box_area(20, 0, 10), rel=1e-3)


def test_shared_sky_that_cannot_be_counted_once_is_refused():
    west = survey("west", footprint=WEST)
    with pytest.raises(InputError, match="List the smaller or deeper survey first"):
        sample(west, survey("small", footprint=Footprint(ra=(1, 2), dec=(1, 2))))
    with pytest.raises(InputError, match="has no position, and may lie in 'west'"):
        sample(west, survey("east", [30, np.nan], [5, np.nan], footprint=EAST))
    with pytest.raises(InputError, match="more than its footprint's"):
        sample(west.replace(area=1 * u.sr))


def test_an_area_that_came_from_a_footprint_follows_it():
    wider = survey("west", footprint=WEST).replace(footprint=Footprint(ra=(0, 40), dec=(0, 10)))
    assert wider.area.to_value(u.sr) == pytest.approx(box_area(40, 0, 10))


@pytest.mark.parametrize(("side", "shared", "arcsec"), [(1, 20, 0.3), (40, 15, 30), (40, 3, 0)])
def test_shared_sources_are_told_from_chance_coincidences(side, shared, arcsec):
    rng = np.random.default_rng(2)
    first, second = rng.uniform(0, side, (2, 2, 1000))
    assert len(sample(survey("a", *first), survey("b", *second))) == 2000
    second[:, :shared] = first[:, :shared] + arcsec / 3600
    with pytest.raises(InputError, match=r"'a' and 'b' share sources.*Give both a footprint"):
        sample(survey("a", *first), survey("b", *second))


def test_config_and_3crr(data):
    config, bright = lfb.Survey.from_card("config1"), lfb.Survey.from_card("3crr")
    fields = sample(config, bright).fields
    assert fields[0].area == pytest.approx(1.573, abs=1e-3)
    assert 4.23 - fields[1].area == pytest.approx(1.24, abs=0.01)
    with pytest.raises(InputError, match=r"share sources.*at least 73 lie within 90″"):
        sample(config.replace(footprint=None), bright)
