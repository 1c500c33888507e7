"""Is ln Z right, is its error honest, and does it pick the model that made the data?

uv run python -m benchmarks.evidence [seeds] [ranking]
"""

import argparse

import numpy as np

import lfbayes as lfb
from lfbayes.inference.calibration import prior_mocks
from lfbayes.inference.workers import run_all
from lfbayes.likelihood.parameters import Parameters
from tests.builders import log_evidence, quick_fit
from tests.composite import ANSWERS, composite


def outcomes(function, jobs, workers):
    for _, outcome in run_all(function, jobs, workers):
        if isinstance(outcome, Exception):
            raise outcome
        yield outcome


def against_reference(job):
    model, seed = job
    answer = ANSWERS[model]
    result = quick_fit(composite(), model, priors=answer["priors"], seed=seed)
    posterior, evidence = result["posterior"], result["evidence"]
    return [
        log_evidence(result) - answer["log_evidence"],
        evidence["log_evidence_error"].item(),
        evidence["max_log_likelihood"].item() - answer["max_log_likelihood"],
        max(
            abs(posterior[name].mean().item() - answer["mean"][name]) / sd
            for name, sd in answer["sd"].items()
        ),
        max(abs(posterior[name].std().item() / sd - 1) for name, sd in answer["sd"].items()),
        result["diagnostics"]["effective_size"].item(),
    ]


def seeds(workers):
    """Twenty seeds of each model on the reference problem."""
    print(
        "| model | worst ln Z | scatter | reported | worst maximum | worst mean | worst sd | fewest draws |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for model in lfb.PAPER_MODELS:
        runs = np.array(list(outcomes(against_reference, [(model, seed) for seed in range(20)], workers)))
        worst = abs(runs).max(axis=0)
        errors = f"{worst[0]:.3f} | {runs[:, 0].std(ddof=1):.4f} | {runs[:, 1].mean():.4f}"
        posterior = f"{worst[2]:.3f} | {worst[3]:.3f} | {worst[4]:.1%} | {runs[:, 5].min():.0f}"
        print(f"| {model} | {errors} | {posterior} |", flush=True)


def shortfall(job):
    truth, mock = job
    found = {model: log_evidence(quick_fit(mock, model, draws=400)) for model in lfb.PAPER_MODELS}
    return max(found.values()) - found[truth]


def ranking(workers):
    """Ten mocks from each model's default prior, each fitted by all seven."""
    print("| true model | first | within 2 of the first | largest shortfall |\n|---|---|---|---|")
    for model in lfb.PAPER_MODELS:
        mocks = prior_mocks(
            composite(1), Parameters(composite(1), model), 10, (300, 10_000), np.random.default_rng(2)
        )
        gaps = np.array(list(outcomes(shortfall, [(model, mock) for mock, _ in mocks], workers)))
        print(f"| {model} | {np.sum(gaps == 0)} | {np.sum(gaps <= 2)} | {gaps.max():.1f} |", flush=True)


def main():
    parts = {"seeds": seeds, "ranking": ranking}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for part in options.parts or parts:
        parts[part](options.workers)


if __name__ == "__main__":
    main()
