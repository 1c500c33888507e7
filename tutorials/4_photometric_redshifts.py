# %% [markdown]
# # Photometric redshifts
#
# Seven in ten sources of this mock have only a photometric redshift, and a tenth of those are wildly wrong.

# %%
import astropy.units as u
import numpy as np

import lfbayes as lfb

field = lfb.Survey(
    "field", area=10 * u.deg**2, band=lfb.Radio(1.4 * u.GHz), selection=lfb.FluxLimit(0.5 * u.mJy)
)
planned = lfb.Sample(field, z_range=(0.01, 4), log_l_range=(21, 30))
model = lfb.model("pde", priors={"log_l_star": 24.5, "sigma": 1})
truth = {"log_phi_star": -4.6, "alpha": 1.6, "alpha_d": -1}
redshifts = lfb.MockRedshifts(photometric=0.7, scatter=0.1, outliers=0.1)
sample = lfb.simulate(planned, model, truth, seed=1, redshifts=redshifts)
print(sample["field"].catalogue[:5])

# %% [markdown]
# ## With and without the errors
#
# The columns `z_error_scaled` and `z_spec` are enough: the fit integrates over each redshift. Taking the
# listed ones as exact moves sources to high redshift, and so fakes evolution.

# %%
result = lfb.fit(sample, model, seed=1)
for name, fitted in {"with errors": result, "naive": lfb.fit(sample.without_errors(), model, seed=1)}.items():
    alpha_d = fitted["posterior"]["alpha_d"]
    print(f"{name}: alpha_d = {alpha_d.mean():.2f} ± {alpha_d.std():.2f}, for a true {truth['alpha_d']}")

# %% [markdown]
# ## When the errors are not known
#
# A pair makes a setting free. The sources that also have a spectroscopic redshift constrain it.

# %%
unknown = lfb.PhotoZ(bias=(-0.1, 0.1), scatter=(0.02, 0.3), outliers=(0, 0.4))
free = lfb.fit(sample.with_surveys(photo_z=unknown), model, seed=1, draws=1000)
for name in ("photo_z_bias", "photo_z_scatter", "photo_z_outliers"):
    print(f"{name} = {free['posterior'][name].mean():.3f} ± {free['posterior'][name].std():.3f}")

# %% [markdown]
# ## Sharper redshifts
#
# The population says where a source of a given flux is likely to be.

# %%
sources = lfb.source_posteriors(result)
rows = sample["field"].catalogue[sources["row"].values]
photometric = rows["z_spec"].mask
for name, z in {"listed": rows["z"].data, "posterior": sources["z_median"].values}.items():
    print(f"mean error of the {name} redshifts: {np.mean(abs(z - rows['z_true'])[photometric]):.3f}")
