# %% [markdown]
# # Your own model
#
# A model is one function that gives ln φ per Mpc³ per dex, written with PyTensor, and its priors.

# %%
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import lfbayes as lfb


def pulse(log_l, z, log_phi_star, log_l_star, slope, z_peak, width):
    """A broken power law whose density rises and falls about one redshift."""
    ln_x = np.log(10) * (log_l - log_l_star)
    return (
        np.log(10) * log_phi_star - 0.5 * ln_x - pt.softplus(slope * ln_x) - 0.5 * ((z - z_peak) / width) ** 2
    )


priors = {"log_phi_star": (-9, -3), "log_l_star": (23, 28), "slope": (0.2, 3), "z_peak": (0.2, 4)}
model = lfb.model(pulse, priors=priors | {"width": pm.LogNormal.dist(0, 0.5)})
print(model)

# %% [markdown]
# That one formula serves mocks, fits, derived quantities and figures.

# %%
truth = {"log_phi_star": -5.5, "log_l_star": 25.5, "slope": 1.2, "z_peak": 1.8, "width": 1}
sample = lfb.simulate(lfb.Sample.from_card("slaus2024"), model, truth, seed=1)
result = lfb.fit(sample, model, seed=1)
print(lfb.compare([result, lfb.fit(sample, "novak18", seed=1)])["delta_log_evidence"])
print(lfb.number_density(result, z=[1, 2], log_l_range=(24, 28)).median(("chain", "draw")).values)

# %% [markdown]
# ## Extending the PyMC graph
#
# `build_model` gives an ordinary PyMC model. Say that another study put the peak at z = 2.0 ± 0.05, with a
# systematic offset that we do not know. `fit` samples all that we add, and counts it in the evidence.

# %%
with lfb.build_model(sample, model) as extended:
    offset = pm.Normal("offset", 0, 0.2)
    pm.Normal("other_study", extended["z_peak"] + offset, 0.05, observed=2.0)
    pm.Deterministic("z_half", extended["z_peak"] - extended["width"] * np.sqrt(2 * np.log(2)))

joint = lfb.fit(extended, seed=1)["posterior"]
for name in ("z_peak", "offset", "z_half"):
    print(f"{name} = {joint[name].mean():.2f} ± {joint[name].std():.2f}")
