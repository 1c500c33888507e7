"""A mixture of Student-t distributions, fitted to weighted points, to propose from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from lfbayes.numerics import Array


def normalised(log_weights: Array) -> Array:
    """Weights that sum to one."""
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def effective_size(log_weights: Array) -> float:
    """Kish's effective sample size."""
    return float(1 / np.sum(normalised(log_weights) ** 2)) if np.isfinite(log_weights.max()) else 0.0


def resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices by systematic resampling, which repeats points as seldom as any unbiased way can."""
    total = np.cumsum(weights)
    return np.searchsorted(total, (rng.random() + np.arange(count)) / count * total[-1])


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components with these shares, means and lower Cholesky factors, and common degrees of freedom."""

    shares: Array
    means: Array
    factors: Array
    freedom: float

    @cached_property
    def _whitening(self) -> tuple[Array, Array, Array]:
        inverse = np.linalg.inv(self.factors)
        log_scale = np.log(self.shares) - np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        return (
            inverse.reshape(-1, inverse.shape[2]),
            (inverse @ self.means[..., None]).reshape(-1, 1),
            log_scale,
        )

    def _distances(self, x: Array) -> Array:
        """Squared Mahalanobis distances, as (component, point)."""
        matrix, offset, _ = self._whitening
        pulls = matrix @ x.T
        pulls -= offset
        pulls = pulls.reshape(*self.means.shape, -1)
        return np.asarray(np.einsum("kdn,kdn->kn", pulls, pulls))

    def log_density(self, x: Array) -> Array:
        """ln of the density at each point."""
        nu, d = self.freedom, x.shape[1]
        constant = gammaln((nu + d) / 2) - gammaln(nu / 2) - d / 2 * np.log(nu * np.pi)
        terms = self._whitening[2][:, None] - (nu + d) / 2 * np.log1p(self._distances(x) / nu)
        top = terms.max(axis=0)
        return np.asarray(constant + top + np.log(np.exp(terms - top).sum(axis=0)))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent points."""
        pulls = rng.standard_normal((count, self.means.shape[1]))
        pulls *= np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        parts = np.split(pulls, np.cumsum(rng.multinomial(count, self.shares))[:-1])
        points = [
            mean + part @ factor.T for mean, factor, part in zip(self.means, self.factors, parts, strict=True)
        ]
        return np.concatenate(points)[rng.permutation(count)]

    def widened(self, share: float, by: float) -> "Mixture":
        """The mixture with a share of its mass in wider copies of its components, to guard the tails."""
        return self.joined(Mixture(self.shares, self.means, by * self.factors, self.freedom), share)

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        """The mixture with a share of its mass given to another."""
        return Mixture(
            np.append((1 - share) * self.shares, share * other.shares),
            np.vstack([self.means, other.means]),
            np.vstack([self.factors, other.factors]),
            self.freedom,
        )

    @classmethod
    def fit(
        cls, x: Array, weights: Array, most: int, freedom: float, rng: np.random.Generator, steps: int = 6
    ) -> "Mixture":
        """Fit at most so many components, as the effective number of points allows, by Gaussian EM."""
        held = weights > 1e-3 / len(weights)
        x, weights = x[held], weights[held] / weights[held].sum()
        d, size = x.shape[1], 1 / np.sum(weights**2)
        centre = weights @ x
        x = x - centre
        count = int(np.clip(size / (3 * d + d * d / 2), 1, most))
        belonging = _seed_clusters(x / np.sqrt(weights @ x**2 + 1e-300), weights, count, rng)
        products = (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)
        for step in range(steps):
            mixture = cls._from_clusters(x, products, belonging * weights, size, freedom)
            if count == 1 or step == steps - 1:
                break
            terms = mixture._whitening[2][:, None] - 0.5 * mixture._distances(x)
            belonging = np.exp(terms - terms.max(axis=0))
            belonging /= belonging.sum(axis=0)
        return cls(mixture.shares, mixture.means + centre, mixture.factors, freedom)

    @classmethod
    def _from_clusters(
        cls, x: Array, products: Array, weights: Array, size: float, freedom: float
    ) -> "Mixture":
        weights = weights[weights.sum(axis=1) > 1e-4]
        shares, d = weights.sum(axis=1), x.shape[1]
        means = weights @ x / shares[:, None]
        covariances = (weights @ products / shares[:, None]).reshape(-1, d, d) - means[:, :, None] * means[
            :, None
        ]
        # A few imagined points with the average covariance keep a small cluster from collapsing.
        typical = np.tensordot(shares, covariances, 1)
        typical += np.diag(1e-7 * np.diag(typical) + 1e-18 + 1e-12 * np.max(x**2, axis=0))
        imagined = (2 / (2 + size * shares))[:, None, None]
        covariances = (1 - imagined) * covariances + imagined * typical
        return cls(shares / shares.sum(), means, np.linalg.cholesky(covariances), freedom)


def _seed_clusters(x: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Which cluster each point is nearest to, as (cluster, point), with centres spread as in k-means++."""
    distances, nearest = [], np.ones(len(x))
    norms = np.einsum("nd,nd->n", x, x)
    for _ in range(count):
        chosen = resample(weights * nearest + 1e-300, 1, rng)[0]
        distances.append(np.maximum(norms - 2 * x @ x[chosen] + norms[chosen], 0))
        nearest = distances[0] if len(distances) == 1 else np.minimum(nearest, distances[-1])
    return np.asarray(np.argmin(distances, axis=0) == np.arange(count)[:, None], dtype=float)
