"""Sequential Monte Carlo: carry a population of particles from the prior to the posterior.

PyMC's own kernels move one particle at a time and cannot resolve the first temperatures of this problem,
so the particles move in batches here.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lfbayes.errors import InputError
from lfbayes.inference.mixture import Mixture, effective_size, normalised, resample
from lfbayes.inference.target import Target
from lfbayes.numerics import Array

_KEPT = 0.5  # of the effective size, at each temperature
_UNMOVED = 0.25
_MOST_SWEEPS = 12
_MOST_STAGES = 400
_CHECKED = 24


@dataclass
class Population:
    """Equally weighted particles at an inverse temperature, and ln Z so far."""

    x: Array
    log_weight: Array
    beta: float = 0.0
    log_evidence: float = 0.0
    stages: int = 0


def log_gaussian(x: Array) -> Array:
    """ln of the unit Gaussian's density."""
    return np.asarray(-0.5 * np.einsum("nd,nd->n", x, x) - x.shape[1] / 2 * np.log(2 * np.pi))


def next_step(log_weight: Array, most: float, size: float) -> float:
    """The largest power of the weights, up to `most`, that leaves them an effective size."""
    if effective_size(most * log_weight) >= size:
        return most
    low, high = -60.0, np.log2(most)  # in logarithms, as log-likelihoods under a prior span many decades
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if effective_size(2**middle * log_weight) >= size else (low, middle)
    return float(2**low)


def temper(
    target: Target, particles: int, rng: np.random.Generator, report: Callable[[float], None]
) -> tuple[Population, Array]:
    """Run SMC, and refine the target's grid so that its tempered error stays below 1.

    It returns the last population, and a few particles from every temperature.
    """
    population, trail = _from_prior(target, particles, rng), []
    next_check = 0.002 * min(1, 5000 / max(len(target.quadrature.likelihood.sample), 1)) ** 0.5
    while population.beta < 1 and population.stages < _MOST_STAGES:
        step = next_step(population.log_weight, 1 - population.beta, _KEPT * len(population.x))
        beta = 1.0 if step == 1 - population.beta else population.beta + step
        log_weights = step * population.log_weight
        if beta >= next_check:
            next_check = 6 * beta
            checked = population.x[resample(normalised(log_weights), _CHECKED, rng)]
            if target.refine(target.evaluate(checked).plain, 0.5 / beta):
                old, population.log_weight = population.log_weight, target(population.x)
                log_weights = beta * population.log_weight - population.beta * old
        _advance(population, beta, log_weights, particles, target, rng)
        trail.append(population.x[:: particles // 4][:4].copy())
        report(beta)
    return population, np.concatenate(trail)


def _from_prior(target: Target, particles: int, rng: np.random.Generator) -> Population:
    points, weights, tried = [], [], 0
    while (found := sum(map(len, points))) < particles and tried < 300 * particles:
        x = rng.standard_normal((particles, target.dimensions))
        log_weight = target(x)
        points.append(x[np.isfinite(log_weight)])
        weights.append(log_weight[np.isfinite(log_weight)])
        tried += particles
    if found < 5 * target.dimensions:
        raise InputError(
            "The likelihood is zero almost everywhere in the prior. Check the model and its priors."
        )
    return Population(
        np.concatenate(points), np.concatenate(weights), log_evidence=float(np.log(found / tried))
    )


def _advance(
    population: Population,
    beta: float,
    log_weights: Array,
    particles: int,
    target: Target,
    rng: np.random.Generator,
) -> None:
    """Reweight to a new temperature, resample, and move until few particles are still copies."""
    weights = normalised(log_weights)
    population.log_evidence += float(np.logaddexp.reduce(log_weights) - np.log(len(weights)))
    proposal = Mixture.fit(population.x, weights, most=8, freedom=8, rng=rng)
    chosen = resample(weights, particles, rng)
    x, log_weight = population.x[chosen], population.log_weight[chosen]

    def try_moving(proposed: Array, log_ratio: Array | float) -> Array:
        new = target(proposed)
        gain = beta * (new - log_weight) + log_gaussian(proposed) - log_gaussian(x) + log_ratio
        accepted = gain > -rng.exponential(size=particles)
        x[accepted], log_weight[accepted] = proposed[accepted], new[accepted]
        return np.asarray(accepted)

    unmoved, scale = np.ones(particles, bool), 1.2 / np.sqrt(target.dimensions)
    for sweep in range(_MOST_SWEEPS):
        proposed = proposal.draw(particles, rng)
        unmoved &= ~try_moving(proposed, proposal.log_density(x) - proposal.log_density(proposed))
        if sweep and unmoved.mean() < _UNMOVED:
            break
        # Steps along differences between particles reach what the mixture has missed.
        difference = x[rng.permutation(particles)] - x[rng.permutation(particles)]
        try_moving(x + scale * 10 ** rng.uniform(-0.8, 0.1, (particles, 1)) * difference, 0.0)
    population.x, population.log_weight, population.beta = x, log_weight, beta
    population.stages += 1
