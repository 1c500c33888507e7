"""Importance sampling from a proposal that is adapted to the posterior. It gives the draws and ln Z."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lfbayes.inference.proposal import Proposal
from lfbayes.inference.target import Target
from lfbayes.inference.weights import (
    effective_size,
    largest_power,
    log_gaussian,
    log_sum,
    normalised,
    resample,
)
from lfbayes.numerics import Array

_MOST_ROUNDS = 30
_MOST_DRAWS = 100  # for each effective one
_MOST_FITTED = 12_000
_HEAVIEST = 0.003  # the share of the weight that one draw may have


@dataclass(frozen=True, eq=False)
class Weighted:
    """Independent draws `x`, the same in the prior's own coordinates, their Poisson terms and weights.

    `attempts` also counts the draws that fell outside the prior, whose weight is zero.
    """

    x: Array
    plain: Array
    poisson: Array
    log_weights: Array
    attempts: int

    @classmethod
    def draw(cls, target: Target, proposal: Proposal, attempts: int, rng: np.random.Generator) -> "Weighted":
        """Fresh draws from a proposal."""
        x = proposal.draw(attempts, rng)
        plain, poisson, log_weight = target.evaluate(x)
        return cls(x, plain, poisson, log_weight + log_gaussian(x) - proposal.log_density(x), attempts)

    def __add__(self, other: "Weighted") -> "Weighted":
        names = ("x", "plain", "poisson", "log_weights")
        arrays = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names}
        return Weighted(**arrays, attempts=self.attempts + other.attempts)

    @cached_property
    def size(self) -> float:
        """The effective number of draws."""
        return effective_size(self.log_weights)

    @property
    def efficiency(self) -> float:
        """The effective share of the attempts."""
        return self.size / self.attempts

    @property
    def heaviest(self) -> float:
        """The largest share of the weight that one draw has."""
        return float(normalised(self.log_weights).max())

    @property
    def log_evidence(self) -> float:
        """ln of the mean weight."""
        return float(log_sum(self.log_weights) - np.log(self.attempts))

    @property
    def log_evidence_error(self) -> float:
        """Its standard error."""
        return float(np.sqrt(max(1 / self.size - 1 / self.attempts, 0)))

    def refitted(self, rng: np.random.Generator) -> Proposal:
        """A proposal fitted to these draws.

        Their weights are capped, so that it grows towards a few heavy draws without collapsing on them.
        """
        log_weights = self.log_weights[np.isfinite(self.log_weights)]
        wanted = min(30 * self.x.shape[1] + 200, len(log_weights) / 2)
        capped = np.minimum(self.log_weights, np.sort(log_weights)[-min(10, len(log_weights))])
        weights = normalised(largest_power(capped, 1, wanted) * capped)
        if len(weights) <= _MOST_FITTED:
            return proposal_for(self.x, weights)
        chosen, counts = np.unique(resample(weights, _MOST_FITTED, rng), return_counts=True)
        return proposal_for(self.x[chosen], counts / _MOST_FITTED)


def proposal_for(x: Array, weights: Array) -> Proposal:
    """A proposal that follows weighted points closely."""
    return Proposal.fit(x, weights, most=16, steps=6)


def adapt(target: Target, proposal: Proposal, rng: np.random.Generator) -> tuple[Proposal, Weighted]:
    """Refit a proposal to its own draws until ln Z and the efficiency settle. It also returns those draws."""
    count = max(5000, 25 * target.dimensions**2)
    pooled = last = Weighted.draw(target, proposal, count, rng)
    for _ in range(_MOST_ROUNDS if last.size else 0):
        proposal = pooled.refitted(rng)
        fresh = Weighted.draw(target, proposal, count, rng)
        pooled = max(pooled + fresh, last + fresh, fresh, key=lambda drawn: drawn.size)
        gain, noise = fresh.log_evidence - last.log_evidence, np.hypot(fresh.log_evidence_error, 0.02)
        even = fresh.heaviest < 0.02 and fresh.size > count / 50
        if even and gain < 2 * noise and (fresh.efficiency > 0.3 or 0.8 < fresh.size / last.size < 1.25):
            return pooled.refitted(rng), pooled
        last = fresh
    return proposal, pooled


def sample(
    target: Target, proposal: Proposal, size: float, rng: np.random.Generator, report: Callable[[float], None]
) -> Weighted:
    """Draw until the effective size is reached and no draw is heavy.

    A heavy draw shows a place that the proposal covers poorly. It is then refitted, and starts afresh.
    """
    spent, refits = int(1.5 * size), 0
    drawn = Weighted.draw(target, proposal, spent, rng)
    heaviest = _HEAVIEST * max(1, 5000 / size)
    while drawn.size and (drawn.size < size or drawn.heaviest > heaviest) and spent < _MOST_DRAWS * size:
        report(min(drawn.size / size, 1))
        needed = drawn.attempts * (max(size / drawn.size, drawn.heaviest / heaviest) - 1)
        if drawn.heaviest / heaviest > max(2, size / drawn.size / 2) and refits < 4:
            proposal, refits = drawn.refitted(rng).joined(proposal, 0.2), refits + 1
            drawn = Weighted.draw(target, proposal, count := drawn.attempts, rng)
        else:
            drawn += Weighted.draw(
                target, proposal, count := int(np.clip(1.05 * needed, 500, 10 * size)), rng
            )
        spent += count
    return drawn
