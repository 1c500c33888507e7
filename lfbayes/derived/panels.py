"""Choosing panels for an integral of φ on a few draws, before it is taken for all."""

from collections.abc import Callable

import numpy as np

from lfbayes.likelihood.grid import ORDER, Axis
from lfbayes.numerics import Array, subdivide

PROBES = 24
_TOLERANCE = 1e-4
_MOST_HALVINGS = 9


def resolved(bins: Array, width: float, terms: Callable[[Axis], Array], floor: float = 1e-300) -> Axis:
    """Panels, halved until none changes the integral over its bin by more than a part in 10,000.

    Args:
        bins: The edges of the integrals.
        width: The widest panel.
        terms: What each node of an axis adds to the integrals, along the last dimension.
        floor: Integrals smaller than this need only its absolute accuracy.
    """
    axis = Axis(subdivide(bins, width))
    for _ in range(_MOST_HALVINGS):
        coarse, fine = (
            terms(own).reshape(-1, axis.panels, nodes).sum(axis=2)
            for own, nodes in ((axis, ORDER), (axis.split(), 2 * ORDER))
        )
        owner = bin_of((axis.edges[:-1] + axis.edges[1:]) / 2, bins)
        totals = abs(fine) @ (owner[:, None] == owner)
        rough = np.any(abs(fine - coarse) > _TOLERANCE * np.maximum(totals, floor), axis=0)
        if not rough.any():
            break
        axis = axis.split(rough)
    return axis


def bin_of(values: Array, edges: Array) -> Array:
    """The bin of each value, or −1. A bin holds its lower edge, and the last its upper edge too."""
    inside = (values >= edges[0]) & (values <= edges[-1])
    return np.where(inside, np.searchsorted(edges[1:-1], values, side="right"), -1)
