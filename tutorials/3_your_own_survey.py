# %% [markdown]
# # Your own survey
#
# You have a table from VizieR and the paper that describes it. This tutorial turns them into a card,
# checks the card, and fits it. Everything is written to the folder `my_survey`.

# %%
import subprocess
import sys
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.cosmology import FlatLambdaCDM

import lfbayes as lfb

folder = Path("my_survey")
folder.mkdir(exist_ok=True)


def lfbayes(*arguments):
    """Run the command line, as `lfbayes ...` does in a terminal."""
    command = [sys.executable, "-c", "from lfbayes.cli import main; main()", *map(str, arguments)]
    print(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


# %% [markdown]
# ## A table to start from
#
# We make one up: radio galaxies in 10 square degrees, whose density grows as (1+z)². It has the habits
# of a real one. Its spectral index has the opposite sign to ours, −99 marks a missing redshift, and
# star-forming galaxies are mixed in.

# %%
rng = np.random.default_rng(3)
cosmology = FlatLambdaCDM(H0=70, Om0=0.3)
z, log_l = rng.uniform(0.05, 3, 400_000), rng.uniform(22, 28, 400_000)
ratio = 10 ** (log_l - 25)
phi = 10**-5.5 * ratio**-0.4 * np.exp(-(np.log10(1 + ratio) ** 2) / 2) * (1 + z) ** 2
volume = (cosmology.differential_comoving_volume(z) * 10 * u.deg**2).to_value(u.Mpc**3)
copies = rng.poisson(phi * volume * (3 - 0.05) * (28 - 22) / len(z))
z, log_l = np.repeat(z, copies), np.repeat(log_l, copies)

alpha = rng.normal(-0.7, 0.2, len(z))
sphere = 4 * np.pi * cosmology.luminosity_distance(z) ** 2
flux = (10**log_l * u.W / u.Hz * (1 + z) ** (1 + alpha) / sphere).to_value(u.mJy)
z[rng.random(len(z)) < 0.02] = -99

rows = [
    (f"{s:.3f}", f"{-a:.2f}", f"{r:.4f}", "AGN") for s, a, r in zip(flux, alpha, z, strict=True) if s > 1.5
]
rows += [(f"{s:.3f}", "0.80", "0.0500", "SFG") for s in rng.uniform(1.5, 4, 30)]
lines = [["#Title: A made-up survey"], ["Name", "S1.4", "SpI", "zbest", "Class"], ["", "mJy", "", "", ""]]
lines += [["-----"] * 5, *([f"MU {number}", *row] for number, row in enumerate(rows, 1))]
(folder / "asu.tsv").write_text("".join("\t".join(cells) + "\n" for cells in lines))

# %% [markdown]
# ## Draft a card
#
# `lfbayes init` lists the columns and guesses which is which. What only the paper can tell is left as
# a question mark.

# %%
lfbayes("init", folder / "asu.tsv")

# %% [markdown]
# Fill it in. The flux limit is the one above which the survey is **complete**, not the faintest flux
# in the table. The flux needs no unit here, because the file gives one.

# %%
card = folder / "survey.toml"
card.write_text("""
name = "Made-up field"
area = "10 deg2"
band = { kind = "radio", frequency = "1.4 GHz", spectral_index = -0.7 }
selection = { kind = "flux_limit", lower = "2 mJy" }

[catalogue]
file = "asu.tsv"
keep = { column = "Class", values = "AGN", reason = "not an AGN" }

[catalogue.columns]
id = "Name"
flux = "S1.4"
z = { column = "zbest", null = -99 }
spectral_index = { column = "SpI", negate = true }
""")

# %% [markdown]
# ## Check it
#
# Compare the ranges and counts with the paper's. Every row of the file is either used, or left out for
# a stated reason. Try removing `negate = true`: the check then warns of the sign.

# %%
lfbayes("check", card)

# %% [markdown]
# ## Make a sample, and fit it
#
# A sample adds the ranges over which the luminosity function is fitted. It could hold more surveys,
# such as `lfb.Survey.from_card("3crr")` for the bright end.

# %%
sample = lfb.Sample([lfb.Survey.from_card(card)], z_range=(0.05, 3), log_l_range=(22, 28))
print(sample)

# %% [markdown]
# The table was made with `alpha_d` = 2.

# %%
result = lfb.fit(sample, "pde", seed=1)
alpha_d = result.posterior["alpha_d"]
print(f"alpha_d = {float(alpha_d.mean()):.2f} ± {float(alpha_d.std()):.2f}")
