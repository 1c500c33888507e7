"""How a fit's cost grows with sources, surveys and kinds of error, and what each public call takes.

    uv run python -m benchmarks.scaling [CASE ...]

Each case has a fresh process. Making the mock and importing are not timed; peak memory includes them.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytensor.tensor as pt

import lfbayes as lfb
from tests.builders import quick_fit
from tests.composite import ANSWERS, TRUTH, composite

PRIORS = ANSWERS["ldde"]["priors"]
PDF = lfb.MockRedshifts(photometric=0.675, scatter=0.1, outliers=0.1, form="pdf")


def mock(sources, surveys=None, parameters=TRUTH, **options):
    """About so many sources. The sky is finite, so larger mocks are denser."""
    denser = {"log_phi_star": TRUTH["log_phi_star"] + np.log10(sources / 5200)}
    return lfb.simulate(surveys or composite(1), "ldde", parameters | denser, seed=7, **options)


def hundred_surveys():
    rng, surveys = np.random.default_rng(1), []
    for number in range(100):
        own = composite(1).surveys[number % 11]
        limit = lfb.FluxLimit(own.selection[0].lower * rng.uniform(0.8, 1.25))
        surveys.append(own.replace(name=f"field {number}", area=own.area * 0.11, selection=limit))
    return composite(1).replace(surveys)


def own_ldde(log_l, z, log_phi_star, log_l_star, alpha, sigma, z_c, log_l_a, a, p1, p2):
    """LDDE as a user would type it from the paper."""
    x, turn = 10 ** (log_l - log_l_star), 1 + z_c * 10 ** (a * pt.minimum(log_l - log_l_a, 0))
    evolution = (turn**p1 + turn**p2) / ((turn / (1 + z)) ** p1 + (turn / (1 + z)) ** p2)
    return pt.log(10**log_phi_star * x ** (1 - alpha) * evolution) - pt.log10(1 + x) ** 2 / (2 * sigma**2)


def noisy():
    return composite(1).replace(
        own.replace(noise=lfb.FluxNoise(own.selection[0].lower / 5)) for own in composite(1).surveys
    )


INDEXED = TRUTH | {"spectral_index_mean": -0.7, "spectral_index_scatter": 0.3}
CASES = {
    "100": lambda: mock(100),
    "5k": lambda: mock(5200),
    "1M": lambda: mock(1e6),
    "10M": lambda: mock(1e7),
    "100-surveys": lambda: mock(5200, hundred_surveys()),
    "own-model": lambda: mock(5200),
    "pdf-5k": lambda: mock(5200, redshifts=PDF),
    "pdf-150k": lambda: mock(1.5e5, redshifts=PDF),
    "flux-errors-5k": lambda: mock(5200, noisy()),
    "indices-5k": lambda: mock(5200, parameters=INDEXED),
    "missing-indices-5k": lambda: mock(5200, parameters=INDEXED, measured_indices=0.7),
}


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def measure(case):
    lfb.fit, lfb.save, lfb.compare, lfb.simulate  # noqa: B018  load them before the clock starts
    sample, making = timed(CASES[case])
    model, priors = own_ldde if case == "own-model" else "ldde", PRIORS | {"log_phi_star": (-8, 2)}
    result, fitting = timed(lambda: quick_fit(sample, model, priors=priors))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with tempfile.TemporaryDirectory() as folder:
        path, saving = timed(lambda: lfb.save(result, Path(folder) / "result.nc"))
        loaded, loading = timed(lambda: lfb.load(path))
    _, comparing = timed(lambda: lfb.compare([result, loaded]))
    times = " | ".join(f"{seconds:.2f}" for seconds in (making, saving, loading, comparing))
    error = result["evidence"]["log_evidence_error"].item()
    return f"| {case} | {len(sample):,} | {fitting:.1f} | {memory:.0f} | {error:.3f} | {times} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=[*CASES, []], metavar="CASE", help=", ".join(CASES))
    print(
        "| case | sources | fit, s | peak MB | error of ln Z | simulate, s | save, s | load, s | compare, s |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in parser.parse_args().cases or CASES:
            print(pool.submit(measure, case).result(), flush=True)


if __name__ == "__main__":
    main()
