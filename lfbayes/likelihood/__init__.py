"""Sample + model → likelihood: quadrature, measurement errors and the PyMC model."""
