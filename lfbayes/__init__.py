"""Bayesian luminosity functions from flux-limited surveys.

Public names load on first use, so that importing the package does not wait for PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
