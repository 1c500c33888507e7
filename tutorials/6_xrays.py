# %% [markdown]
# # X-rays: Fotopoulou et al. (2016)
#
# Eight surveys at 5–10 keV, each with an area curve. The catalogues download on first use.

# %%
import pandas as pd

import lfbayes as lfb

sample = lfb.Sample.from_card("fotopoulou2016")
print(sample)
model = lfb.model("ldde", shape="double_power_law")
result = lfb.fit(sample, model, seed=1)

# %% [markdown]
# ## Against the published values
#
# The second card adds Chandra-COSMOS's photometric p(z), and its sources that have no redshift.

# %%
published = {
    "log_phi_star": (-5.97, 0.17),
    "log_l_star": (43.77, 0.11),
    "gamma1": (0.87, 0.06),
    "gamma2": (2.40, 0.11),
    "z_c": (2.12, 0.16),
    "log_l_a": (44.51, 0.11),
    "a": (0.24, 0.02),
    "p1": (5.89, 0.31),
    "p2": (-2.30, 0.50),
}
table = pd.DataFrame(published, index=["published", "its error"]).T
with_errors = lfb.fit(lfb.Sample.from_card("fotopoulou2016_photoz"), model, seed=1)
for name, fitted in {"listed z": result, "with p(z)": with_errors}.items():
    table[name] = fitted["posterior"].to_dataset().mean().to_pandas()
    table[f"sd, {name}"] = fitted["posterior"].to_dataset().std().to_pandas()
print(table.round(2).to_string())

# %% [markdown]
# ## Other evolutions

# %%
rivals = [lfb.fit(sample, lfb.model(name, shape="double_power_law"), seed=1) for name in ("ueda03", "lade")]
print(lfb.compare([result, *rivals])[["delta_log_evidence", "verdict"]])
axes = lfb.plots.luminosity_function({"this fit": result, "published": lfb.published("fotopoulou16")})
axes[0].figure.savefig("xrays.pdf")
