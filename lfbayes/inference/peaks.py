"""Searches for peaks: of the posterior, lest SMC has lost one, and of the likelihood, for AIC and BIC."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from lfbayes.inference.climb import climb
from lfbayes.inference.mixture import Mixture
from lfbayes.inference.proposal import Proposal
from lfbayes.inference.target import Target
from lfbayes.inference.weights import log_gaussian
from lfbayes.numerics import Array

_SCOUTS, _MOST_SCOUTS = 32, 256
_GROSS, _GROSS_EACH = 50, 0.005  # an error in ln 𝓛 that no sound grid makes: in all, and for each source
_NEGLIGIBLE = 10  # in ln of posterior mass


def _scale(points: Array) -> Array:
    covariance = np.atleast_2d(np.cov(points.T))
    return np.linalg.cholesky(covariance + np.diag(1e-6 * np.diag(covariance) + 1e-14))


def scout(
    target: Target,
    trail: Array,
    particles: Array,
    proposal: Proposal,
    log_evidence: float,
    rng: np.random.Generator,
) -> tuple[Proposal, Array]:
    """Climb from particles of all temperatures, and add to the proposal any peak that it would miss.

    A narrow peak can hold most of the evidence and yet none of the particles at middling temperatures.
    It also returns the peaks that were reached.
    """
    starts, scale = rng.permutation(trail), _scale(particles)
    # A peak above this is one that SMC has lost, or else an error of the grid.
    summit = np.max(target(particles) + log_gaussian(particles)) + target.dimensions / 2

    def search(starts: Array) -> list[Array]:
        found = climb(lambda x: target(x) + log_gaussian(x), starts, scale, 80, 0.02)
        real = np.ones(len(starts), bool)
        if (high := found[1] > summit).any():
            real[high] = _confirmed(target, found[0][high])
        return [own[real] for own in found]

    searches = [search(starts[:_SCOUTS])]
    if np.any(searches[0][1] > summit):  # other peaks may be lost too
        searches += [search(more) for more in np.array_split(starts[_SCOUTS:_MOST_SCOUTS], 4) if len(more)]
    peaks, heights, covariances = (np.concatenate(own) for own in zip(*searches, strict=True))
    if not len(peaks):
        return proposal, particles[:1]
    sizes, axes = np.linalg.eigh(covariances)
    sizes = np.clip(sizes, 1e-14, 1)  # no wider than the prior
    masses = heights + 0.5 * np.log(2 * np.pi * sizes).sum(axis=1)
    uncovered = heights - proposal.log_density(peaks) > log_evidence + 3
    missed = uncovered & (masses > max(log_evidence, masses.max()) - _NEGLIGIBLE)
    if missed.any():
        factors = np.linalg.cholesky(
            (axes * sizes[:, None] @ axes.transpose(0, 2, 1))[missed] + 1e-13 * np.eye(len(axes[0]))
        )
        lost = Mixture(np.full(missed.sum(), 1 / missed.sum()), peaks[missed], factors, freedom=5)
        proposal = proposal.joined(Proposal([(1.0, lost, np.zeros(target.dimensions, bool))]), 0.3)
    return proposal, peaks[heights > heights.max() - 2 * _NEGLIGIBLE]


def _confirmed(target: Target, peaks: Array) -> Array:
    """Which peaks are still there on a finer grid."""
    values, coarse = target.coordinates.inputs(target.evaluate(peaks).plain), target.quadrature
    fine = replace(coarse, grid=coarse.grid.split())
    with np.errstate(invalid="ignore"):
        excess = np.subtract(*coarse(values, len(peaks))) - np.subtract(*fine(values, len(peaks)))
    return np.asarray(excess < _GROSS + _GROSS_EACH * len(coarse.likelihood.sample))


def maximise(target: Target, draws: Array, others: Array) -> Array:
    """Distinct high peaks of the likelihood within the prior, best first, in the prior's own coordinates.

    The search runs over angles whose sines are the prior's quantiles, so that a maximum on an edge of the
    prior is an ordinary peak. It starts from posterior draws and from other points.
    """

    def angles(x: Array) -> Array:
        return np.asarray(np.arcsin(2 * ndtr(x) - 1))

    def points(y: Array) -> Array:
        return np.asarray(ndtri(np.clip((1 + np.sin(y)) / 2, 1e-15, 1 - 1e-15)))

    def search(starts: Array) -> tuple[Array, Array]:
        return climb(
            lambda y: target.log_likelihood(points(y)), angles(starts), scale, 200, 1e-3, central=True
        )[:2]

    scale = _scale(angles(draws))
    best = draws[np.argsort(-target.log_likelihood(draws))]
    peaks, heights = search(np.vstack([best[:4], draws[:2], others[:4]]))
    if np.ptp(heights[:6]) > 0.1:  # the posterior holds several peaks, so look further
        more = search(np.vstack([best[4:24], draws[2:24], others[4:]]))
        peaks, heights = np.vstack([peaks, more[0]]), np.append(heights, more[1])
    order = np.argsort(-heights)
    distinct = order[np.diff(heights[order], prepend=np.inf) < -0.01]
    return points(peaks[distinct[heights[distinct] > heights.max() - 1]][:6])
