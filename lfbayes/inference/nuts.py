"""NUTS, through nutpie, for models with too many parameters for SMC. It gives no evidence."""

import numpy as np
import pymc as pm
import xarray as xr
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph

from lfbayes.errors import InputError
from lfbayes.inference.coordinates import Coordinates
from lfbayes.inference.evidence import Outcome
from lfbayes.likelihood.poisson import Quadrature
from lfbayes.likelihood.potential import PoissonProcess
from lfbayes.likelihood.refinement import even_grid, exact_terms, refined
from lfbayes.models.priors import Fixed

# How far the grid's ln 𝓛 may scatter about the exact one. No posterior mean moves by more sds than that.
_TOLERANCE = 0.1
_CHECKED = 48
_TUNE = 600


def run_nuts(
    coordinates: Coordinates, chains: int, draws: int, rng: np.random.Generator, progress: bool
) -> Outcome:
    """Sample on a grid, and sample again on a finer one if the exact likelihood disagrees."""
    likelihood = coordinates.node.op.likelihood
    parameters, kinked = likelihood.parameters, any(map(any, likelihood.parameters.model.formula.kinks))
    grid = even_grid(likelihood, dex=0.15 if kinked else 0.25, stretch=0.1 if kinked else 0.14)
    for _ in range(3):
        quadrature = Quadrature(likelihood, grid)
        trace = _sample(_with_quadrature(coordinates.model, quadrature), chains, draws, rng, progress)
        model = coordinates.model
        found = {
            variable.name: trace["posterior"][variable.name].values
            for variable in (*model.free_RVs, *model.deterministics)
        }
        chosen = rng.integers(chains, size=_CHECKED), rng.integers(draws, size=_CHECKED)
        values = {
            name: np.full((_CHECKED, *parameters.shape(name)), prior.value)
            if isinstance(prior := parameters.priors[name], Fixed)
            else found[name][chosen]
            for name in parameters.inputs
        }
        *exact, error = exact_terms(likelihood.finer, grid, values, _CHECKED)
        scatter = float(np.std(np.subtract(*exact) - np.subtract(*quadrature(values, _CHECKED))))
        if scatter <= _TOLERANCE:
            break
        grid, _ = refined(likelihood, grid, values, _CHECKED, _TOLERANCE / 4, centred=True)

    import arviz as az

    posterior = trace["posterior"].to_dataset()[list(found)]
    diagnostics = {
        "r_hat": _extreme(az.rhat(posterior), np.nanmax),
        "effective_size": _extreme(az.ess(posterior), np.nanmin),
        "divergences": int(trace["sample_stats"]["diverging"].sum()),
        "grid_nodes": quadrature.grid.size,
        "quadrature_scatter": scatter,
        "quadrature_error": error,
    }
    checks = {
        "The chains disagree: R̂ is {r_hat:.3f}. Ask for more draws.": not diagnostics["r_hat"] < 1.01,
        "{divergences} transitions diverged.": diagnostics["divergences"] > 0.005 * chains * draws,
        "The quadrature did not converge: ln 𝓛 scatters by {quadrature_scatter:.2g}.": not scatter
        <= _TOLERANCE,
    }
    problems = [text.format(**diagnostics) for text, failed in checks.items() if failed]
    return Outcome(found, {}, np.nan, np.nan, np.nan, coordinates.free_dimensions, diagnostics, problems)


def _with_quadrature(model: pm.Model, quadrature: Quadrature) -> pm.Model:
    graph, _ = fgraph_from_model(model)
    node = next(node for node in graph.apply_nodes if isinstance(node.op, PoissonProcess))
    graph.replace(node.outputs[0], PoissonProcess(quadrature.likelihood, quadrature)(*node.inputs))
    return model_from_fgraph(graph, mutate_fgraph=True)


def _sample(
    model: pm.Model, chains: int, draws: int, rng: np.random.Generator, progress: bool
) -> xr.DataTree:
    try:
        import nutpie
    except ImportError:
        raise InputError(
            "NUTS needs nutpie. Install lfbayes with its extra 'nuts', or install nutpie."
        ) from None
    settings = {"chains": chains, "draws": draws, "tune": _TUNE, "seed": int(rng.integers(2**31))}
    compiled = nutpie.compile_pymc_model(model)
    return nutpie.sample(
        compiled, adaptation="low_rank", progress_bar=progress, save_warmup=False, **settings
    )  # type: ignore[no-any-return]


def _extreme(statistics: xr.Dataset, choose: object) -> float:
    return float(choose(np.concatenate([np.ravel(variable) for variable in statistics.data_vars.values()])))  # type: ignore[operator]
