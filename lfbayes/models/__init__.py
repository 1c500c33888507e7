"""φ(L, z): shapes, evolutions, priors and published functions."""
