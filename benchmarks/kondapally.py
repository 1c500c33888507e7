"""1/Vmax of two LoTSS Deep Fields at 150 MHz, against Kondapally et al. (2022).

Run, with LFBAYES_DATA naming the folder of real catalogues: uv run python benchmarks/kondapally.py
"""

import os
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.table import Table

import lfbayes as lfb

FOLDER = Path(os.environ["LFBAYES_DATA"]) / "published_binned_lfs" / "kondapally22"
FEWEST, HALF_BIN, NOTABLE = 10, 0.15, 0.15


def compared(sample, path):
    """Our estimate in each of their bins that is well filled in both, and that our selection does not cut."""
    z_bin = [float(word) for word in path.stem.split("_")[4:7:2]]
    if z_bin[0] == 0.4:  # our files hold nothing from 0.3 to 0.5
        z_bin[0] = 0.5
    theirs = Table.read(path)
    for row in theirs[theirs["N_agn"] >= FEWEST]:
        edges = [20, row["logL"] - HALF_BIN, row["logL"] + HALF_BIN, 30]
        ours = lfb.binned_luminosity_function(sample, z_bin, edges).isel(z=0, log_l=1)
        if ours["n"] >= FEWEST and not ours["cut"]:
            error = (
                np.hypot(
                    np.log10(ours["upper"] / ours["lower"]).item(), row["rho_agn_nerr"] + row["rho_agn_perr"]
                )
                / 2
            )
            offset = np.log10(ours["phi"].item()) - row["rho_agn"]
            yield *z_bin, row["logL"], int(ours["n"]), row["N_agn"], offset, error


def main():
    surveys = [lfb.Survey.from_card(name) for name in ("lotss_lockman", "lotss_elais_n1")]
    sample = lfb.Sample(surveys, reference=150 * u.MHz, z_range=(0.01, 2.5), log_l_range=(20, 30))
    rows = [row for path in sorted(FOLDER.glob("*.csv")) for row in compared(sample, path)]
    table = Table(rows=rows, names=("z_low", "z_high", "log_l", "n", "their_n", "offset", "error"))
    for name in ("offset", "error"):
        table[name].format = ".2f"
    for own in table.group_by("z_low").groups:
        mean = np.average(own["offset"], weights=own["error"] ** -2)
        print(f"z {own['z_low'][0]} to {own['z_high'][0]}: {len(own)} bins, mean offset {mean:+.2f} dex")
    rms = np.sqrt(np.mean((table["offset"] / table["error"]) ** 2))
    print(f"All {len(table)} bins: median {np.median(table['offset']):+.2f} dex, rms pull {rms:.2f}")
    print(f"\nOffsets above {NOTABLE} dex:")
    table[abs(table["offset"]) > NOTABLE].pprint_all()


if __name__ == "__main__":
    main()
