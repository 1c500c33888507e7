"""Result → xarray: densities, counts, binned estimates, predictive checks and source posteriors."""
