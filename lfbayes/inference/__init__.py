"""PyMC model → result: SMC, evidence, comparison, many fits and netCDF."""
