# %% [markdown]
# # Sharing a result
#
# One netCDF file holds the draws, the evidence, the sources, the surveys, the model and the seed.

# %%
import arviz as az
import xarray as xr

import lfbayes as lfb

truth = {"log_phi_star": -5.6, "log_l_star": 24.3, "alpha": 1.55, "sigma": 1, "alpha_l": 2}
sample = lfb.simulate(lfb.Sample.from_card("slaus2024"), "ple", truth, seed=1)
lfb.save(lfb.fit(sample, "ple", seed=1), "ple.nc")

# %% [markdown]
# ## A colleague without lfbayes

# %%
print(xr.load_dataset("ple.nc", group="evidence"))
with az.from_netcdf("ple.nc") as plain:
    print(az.summary(plain, kind="stats", round_to=3))

# %% [markdown]
# ## A colleague with it
#
# They can derive, plot and refit from the file alone. Opening it runs no code.

# %%
result = lfb.load("ple.nc")
print(lfb.luminosity_function(result, z=1, log_l=[24, 26]).median(("chain", "draw")).values)

rival = lfb.fit(lfb.sample_of(result), "sadler02", seed=2)
narrower = lfb.fit(result, priors={"alpha_l": (0, 4)}, seed=2)
print(lfb.compare({"yours": result, "narrower prior": narrower, "rival": rival})["delta_log_evidence"])
