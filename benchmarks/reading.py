"""How long it takes to read a large catalogue, and to find the sky that surveys share.

Run: uv run python benchmarks/reading.py
"""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.table import Table

import lfbayes as lfb
from lfbayes.surveys.overlaps import share_sky

ROWS, COLUMNS = 1_000_000, 100
CARD = """
area = "100 deg2"
band = { kind = "radio", frequency = "144 MHz" }
selection = { kind = "flux_limit", lower = "1 mJy" }

[catalogue]
file = "wide.fits"
keep = { column = "extra_0", above = 0.1 }
columns = { id = "name", flux = "S", z = "z", ra = "RA", dec = "DEC" }
"""
rng = np.random.default_rng(1)


@contextmanager
def timed(label):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{label}: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s of CPU)")


def read_wide_table(folder):
    columns = {"name": np.arange(ROWS).astype("S12"), "S": rng.uniform(1, 100, ROWS) * u.mJy}
    columns |= {name: rng.uniform(0.1, 4, ROWS) for name in ("z", "RA", "DEC")}
    columns |= {f"extra_{number}": rng.random(ROWS, np.float32) for number in range(COLUMNS - len(columns))}
    Table(columns, copy=False).write(folder / "wide.fits")
    (folder / "wide.toml").write_text(CARD)
    with timed(f"Read {ROWS:,} rows of {COLUMNS} columns from FITS"):
        survey = lfb.Survey.from_card(folder / "wide.toml")
    print(f"  kept {len(survey.catalogue):,} rows of {survey.catalogue.colnames}")


def tile(number, rows, step, outlined):
    """A square degree with random sources. Tiles overlap if `step` is below 1."""
    west, south = step * (number % 40), step * (number // 40)
    catalogue = {"flux": rng.uniform(1, 100, rows) * u.mJy, "z": np.ones(rows)}
    return lfb.Survey(
        f"tile {number}",
        area=0.5 * u.deg**2,
        band=lfb.Radio(144 * u.MHz),
        selection=lfb.FluxLimit(1 * u.mJy),
        catalogue=catalogue | {"ra": west + rng.random(rows), "dec": south + rng.random(rows)},
        footprint=lfb.Footprint(ra=(west, west + 1), dec=(south, south + 1)) if outlined else None,
    )


def share(label, *layout):
    surveys = [tile(number, 1000, *layout) for number in range(1000)]
    for attempt in ("first", "again"):
        with timed(f"Share the sky of 1,000 {label} surveys of 1,000 rows, {attempt}"):
            share_sky(surveys)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        read_wide_table(Path(scratch))
    share("separate", 2, False)
    share("touching", 1, False)
    share("overlapping, outlined", 0.9, True)
