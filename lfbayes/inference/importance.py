"""Importance sampling from a mixture that is adapted to the posterior. It gives the draws and ln Z."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lfbayes.inference.mixture import Mixture, effective_size, normalised
from lfbayes.inference.smc import log_gaussian, next_step
from lfbayes.inference.target import Target
from lfbayes.numerics import Array, chunks

_MOST_ROUNDS = 30
_MOST_DRAWS = 100  # for each effective one


@dataclass(frozen=True, eq=False)
class Weighted:
    """Independent draws `x`, the same in the prior's own coordinates, their Poisson terms and weights."""

    x: Array
    plain: Array
    poisson: Array
    log_weights: Array

    @classmethod
    def draw(cls, target: Target, proposal: Mixture, count: int, rng: np.random.Generator) -> "Weighted":
        """Fresh draws from a proposal."""
        x = proposal.draw(count, rng)
        plain, poisson, log_weight = target.evaluate(x)
        log_proposal = np.concatenate([proposal.log_density(x[part]) for part in chunks(count, 1024)])
        return cls(x, plain, poisson, log_weight + log_gaussian(x) - log_proposal)

    def __add__(self, other: "Weighted") -> "Weighted":
        names = ("x", "plain", "poisson", "log_weights")
        return Weighted(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))

    @cached_property
    def size(self) -> float:
        """The effective number of draws."""
        return effective_size(self.log_weights)

    @property
    def efficiency(self) -> float:
        """The effective share of the draws."""
        return self.size / len(self.x)

    @property
    def log_evidence(self) -> float:
        """ln of the mean weight."""
        return float(np.logaddexp.reduce(self.log_weights) - np.log(len(self.x)))

    @property
    def log_evidence_error(self) -> float:
        """Its standard error."""
        return float(np.sqrt(max(1 / self.size - 1 / len(self.x), 0)))


def proposal_for(x: Array, weights: Array, rng: np.random.Generator) -> Mixture:
    """A mixture that covers weighted points, and their tails."""
    return Mixture.fit(x, weights, most=20, freedom=10 + x.shape[1], rng=rng, steps=10).widened(0.08, 1.7)


def adapt(target: Target, proposal: Mixture, rng: np.random.Generator) -> tuple[Mixture, Weighted]:
    """Refit a proposal to its own weighted draws until that stops helping. It also returns those draws."""
    count = max(4000, 20 * target.dimensions**2)
    pooled, last = None, 0.0
    for _ in range(_MOST_ROUNDS):
        fresh = Weighted.draw(target, proposal, count, rng)
        if not fresh.size:
            return proposal, fresh
        pooled = fresh if pooled is None or (pooled + fresh).size < fresh.size else pooled + fresh
        # Flattened weights lead a poor proposal towards the posterior without collapsing it on a few draws.
        wanted = min(count / 10, np.isfinite(pooled.log_weights).sum() / 2)
        power = next_step(pooled.log_weights, 1, wanted)
        proposal = proposal_for(pooled.x, normalised(power * pooled.log_weights), rng)
        if power == 1 and (fresh.efficiency > 0.35 or fresh.efficiency < 1.15 * last):
            break
        last = fresh.efficiency if power == 1 else 0.0
        pooled = pooled if power > 0.5 else None
    return proposal, pooled or fresh


def sample(
    target: Target, proposal: Mixture, size: float, rng: np.random.Generator, report: Callable[[float], None]
) -> Weighted:
    """Draw until the effective size is reached. A proposal that proves poor is refitted, and begins again."""
    drawn, spent = Weighted.draw(target, proposal, int(size), rng), int(size)
    while 0 < drawn.size < size and spent < _MOST_DRAWS * size:
        report(drawn.size / size)
        needed = (size - drawn.size) / drawn.efficiency
        if needed > 6 * size and spent < _MOST_DRAWS * size / 2 and len(drawn.x) >= spent / 2:
            power = next_step(drawn.log_weights, 1, min(size / 5, np.isfinite(drawn.log_weights).sum() / 2))
            proposal = proposal_for(drawn.x, normalised(power * drawn.log_weights), rng).joined(proposal, 0.2)
            drawn = Weighted.draw(target, proposal, spent, rng)
            spent *= 2
        else:
            count = int(np.clip(1.05 * needed, 500, 10 * size))
            drawn, spent = drawn + Weighted.draw(target, proposal, count, rng), spent + count
    return drawn
