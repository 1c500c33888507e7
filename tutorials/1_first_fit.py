# %% [markdown]
# # A first fit
#
# We describe two surveys, draw a mock from a known luminosity function, and see whether a fit finds it.

# %%
import arviz as az
import astropy.units as u

import lfbayes as lfb

deep = lfb.Survey(
    "deep", area=2 * u.deg**2, band=lfb.Radio(3 * u.GHz, -0.8), selection=lfb.FluxLimit(30 * u.uJy)
)
wide = lfb.Survey("wide", area=1 * u.sr, band=lfb.Radio(178 * u.MHz, -0.7), selection=lfb.FluxLimit(3 * u.Jy))
planned = lfb.Sample([deep, wide], reference=1.4 * u.GHz, z_range=(0.01, 4), log_l_range=(21, 30))

truth = {"log_phi_star": -5, "log_l_star": 24.3, "alpha": 1.55, "sigma": 1, "alpha_l": 2}
sample = lfb.simulate(planned, "ple", truth, seed=1)
print(sample)

# %% [markdown]
# ## Fit
#
# A model prints its priors. They matter, because every Bayes factor depends on them.

# %%
result = lfb.fit(sample, "ple", seed=1)
print(lfb.model_of(result))
print(az.summary(result, kind="stats", round_to=3))

# %% [markdown]
# ## Rank
#
# The evidence prefers the true model to a wrong one, and to one with a parameter that it does not need.

# %%
rivals = [lfb.fit(sample, name, seed=1) for name in ("pde", "sadler02")]
print(lfb.compare([result, *rivals])[["delta_log_evidence", "delta_bic", "verdict"]])

# %% [markdown]
# ## Check, and draw
#
# A ranking does not say that the winner fits. A posterior predictive check does.

# %%
print(lfb.predictive_checks(result)["p_value"].to_pandas())
lfb.plots.luminosity_function(result)[0].figure.savefig("first_fit.pdf")
