"""A whole run: SMC finds the posterior, importance sampling measures it, the exact likelihood checks it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lfbayes.inference import importance, peaks
from lfbayes.inference.importance import Weighted
from lfbayes.inference.progress import Report
from lfbayes.inference.smc import temper
from lfbayes.inference.target import Target
from lfbayes.inference.weights import log_sum, normalised, resample
from lfbayes.numerics import Array

# How far the approximate ln 𝓛 may scatter about the exact one. No posterior mean moves by more sds than that.
QUADRATURE_TOLERANCE = 0.03
_CHECKED = 48
_ATTEMPTS = 3


@dataclass
class Outcome:
    """What a sampler found.

    Attributes:
        draws: Each variable's equally weighted draws, as (chain, draw, ...).
        best: Each variable's value where the likelihood is highest.
        problems: Why the answer cannot be trusted, if it cannot.
    """

    draws: dict[str, Array]
    best: dict[str, Array]
    log_evidence: float
    log_evidence_error: float
    max_log_likelihood: float
    free_parameters: int
    diagnostics: dict[str, Any]
    problems: list[str] = field(default_factory=list)


def run_smc(
    target: Target, chains: int, draws: int, particles: int, rng: np.random.Generator, report: Report
) -> Outcome:
    """Sample a target, and try again with more particles if the stages disagree."""
    count = chains * draws
    for _ in range(_ATTEMPTS):
        drawn, others, diagnostics = _sample(target, 1.4 * count, particles, rng, report)
        if not (problems := _problems(diagnostics, count)):
            break
        particles *= 3

    if (
        not max(diagnostics["quadrature_scatter"], diagnostics["quadrature_error"])
        <= 2 * QUADRATURE_TOLERANCE
    ):
        problems.append(
            "The quadrature did not converge: ln 𝓛 scatters by {quadrature_scatter:.2g} about the exact value, "
            "which is itself uncertain by {quadrature_error:.2g}. Smooth any jump in the model.".format(
                **diagnostics
            )
        )
    if target.undefined_share:
        problems.append(
            f"The model is not a number in {target.undefined_share:.0%} of its prior. That part counts as "
            "impossible, which lowers ln Z. Narrow the priors."
        )
    report("maximising", 0.9)
    chosen = rng.permutation(resample(normalised(drawn.log_weights), count, rng))
    candidates = peaks.maximise(target, drawn.plain[chosen[:1000]], others, rng)
    best, highest = _polish(target, candidates, drawn.plain[chosen[:1000]], rng)
    repeats = np.unique(chosen, return_counts=True)[1]
    diagnostics |= {
        "effective_size": min(drawn.size, count**2 / np.sum(repeats**2)),
        "distinct_draws": len(repeats),
        "likelihood_evaluations": target.evaluations,
    }
    plain, poisson = np.vstack([drawn.plain[chosen], best]), np.append(drawn.poisson[chosen], highest)
    variables = target.coordinates.variables(plain, poisson)
    offset_error = diagnostics["quadrature_scatter"] / np.sqrt(_CHECKED)
    return Outcome(
        draws={
            name: value[:-1].reshape(chains, draws, *value.shape[1:]) for name, value in variables.items()
        },
        best={name: value[-1] for name, value in variables.items()},
        log_evidence=drawn.log_evidence + diagnostics["quadrature_offset"],
        log_evidence_error=float(
            np.linalg.norm([drawn.log_evidence_error, offset_error, diagnostics["quadrature_error"]])
        ),
        max_log_likelihood=highest,
        free_parameters=target.coordinates.free_dimensions,
        diagnostics=diagnostics,
        problems=problems,
    )


def _sample(
    target: Target, size: float, particles: int, rng: np.random.Generator, report: Report
) -> tuple[Weighted, Array, dict[str, Any]]:
    """Weighted draws, other high points in the prior's own coordinates, and diagnostics."""
    population, trail = temper(target, particles, rng, lambda beta: report("tempering", 0.6 * beta**0.15))
    report("adapting", 0.6)
    proposal = importance.proposal_for(population.x, np.full(particles, 1 / particles))
    proposal, others = peaks.scout(target, trail, population.x, proposal, population.log_evidence, rng)
    steered = target.use(rough=False)
    proposal, drawn = importance.adapt(target, proposal, rng)
    # The grid's own estimate of its error is cruder for sources that are integrals.
    tolerance = QUADRATURE_TOLERANCE * (0.35 if target.quadrature.likelihood.has_integrals else 0.6)
    for attempt in range(5):
        checked = _some(drawn, rng)
        before = target.log_likelihood(checked)
        target.refine(checked, tolerance)
        if (
            np.std(target.log_likelihood(checked) - before) > 0.5
        ):  # the proposal follows the old grid's errors
            proposal, _ = importance.adapt(target, proposal, rng)
        drawn = importance.sample(
            target, proposal, size, rng, lambda share: report("weighing", 0.7 + 0.2 * share)
        )
        checked = _some(drawn, rng)
        exact, error = target.exact_log_likelihood(checked)
        misfit = exact - target.log_likelihood(checked)
        if np.std(misfit) <= QUADRATURE_TOLERANCE or attempt == 4:
            break
        tolerance /= 3
        if attempt in (1, 3) and target.quadrature.likelihood.has_integrals:
            target.use(likelihood=target.quadrature.likelihood.finer)
        if attempt == 2:
            target.use(direct=True)
    diagnostics = {
        "particles": particles,
        "temperatures": population.stages,
        "last_inverse_temperature": population.beta,
        "smc_minus_importance": 0.0 if steered else population.log_evidence - drawn.log_evidence,
        "importance_draws": drawn.attempts,
        "importance_size": drawn.size,
        "largest_weight": normalised(drawn.log_weights).max(),
        "grid_nodes": target.quadrature.grid.size,
        "quadrature_offset": log_sum(misfit) - np.log(len(misfit)),
        "quadrature_scatter": np.std(misfit),
        "quadrature_error": error,
    }
    return drawn, target.evaluate(others).plain, diagnostics


def _some(drawn: Weighted, rng: np.random.Generator) -> Array:
    return np.asarray(drawn.plain[resample(normalised(drawn.log_weights), _CHECKED, rng)])


def _polish(target: Target, candidates: Array, draws: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """The best candidate by the exact likelihood. Outside the posterior the grid may need refining first."""
    if target.refine(np.vstack([candidates, draws[: len(candidates)]]), QUADRATURE_TOLERANCE):
        candidates = peaks.maximise(target, draws, candidates, rng)
    exact, _ = target.exact_log_likelihood(candidates)
    return candidates[np.argmax(exact)], float(exact.max())


def _problems(diagnostics: dict[str, Any], count: int) -> list[str]:
    """What is wrong with a run, in words."""
    checks = {
        "Tempering did not reach the posterior.": diagnostics["last_inverse_temperature"] < 1,
        "The importance weights are uneven: {importance_size:.0f} effective draws, the largest with "
        "{largest_weight:.1%} of the weight.": diagnostics["importance_size"] < 0.75 * count,
        "SMC's evidence is {smc_minus_importance:.1f} above that of importance sampling, which may have "
        "missed a peak.": diagnostics["smc_minus_importance"] > 2,
    }
    return [text.format(**diagnostics) for text, failed in checks.items() if failed]
