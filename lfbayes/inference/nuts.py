"""NUTS, through nutpie, for models with too many parameters for SMC. It gives no evidence."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph

from lfbayes.errors import InputError
from lfbayes.inference.coordinates import Coordinates
from lfbayes.inference.evidence import Outcome
from lfbayes.likelihood.grid import Axis, Grid
from lfbayes.likelihood.parameters import Parameters
from lfbayes.likelihood.poisson import Likelihood
from lfbayes.likelihood.potential import PoissonProcess
from lfbayes.likelihood.quadrature import Quadrature
from lfbayes.likelihood.refinement import even_grid, exact, refined
from lfbayes.models.priors import Fixed
from lfbayes.numerics import Array
from lfbayes.surveys.selection import RedshiftWindows

# How far the grid's ln 𝓛 may scatter about the exact one. No posterior mean moves by more sds than that.
_TOLERANCE = 0.1
_CHECKED = 48
_TUNE = 600
_MOST_DIVERGENT = 0.005
_MOST_LOW_RANK = 60


def run_nuts(
    coordinates: Coordinates, chains: int, draws: int, rng: np.random.Generator, progress: bool
) -> Outcome:
    """Sample on a grid, and again with more care if the grid is too coarse or the chains misbehave."""
    import arviz as az

    model, likelihood = coordinates.model, coordinates.node.op.likelihood
    grid = _first_grid(likelihood)
    # Learning a large low-rank metric costs far more than long trajectories do, unless gradients are dear.
    long_paths = coordinates.dimensions > _MOST_LOW_RANK and not likelihood.has_integrals
    settings: dict[str, Any] = (
        {"adaptation": "diag", "mindepth": 8} if long_paths else {"adaptation": "low_rank"}
    )
    settings |= {
        "chains": chains,
        "tune": _TUNE,
        "target_accept": 0.9,
        "progress_bar": progress,
        "save_warmup": False,
    }
    thinning = 1
    for _ in range(4):
        quadrature, seed = Quadrature(likelihood, grid), int(rng.integers(2**31))
        trace = _sample(_with_quadrature(model, quadrature), draws=draws * thinning, seed=seed, **settings)
        names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
        posterior = trace["posterior"].to_dataset()[names].isel(draw=slice(None, None, thinning))
        values = _some_draws(posterior, likelihood.parameters, rng)
        true, _, error = exact(likelihood.finer, grid, values, _CHECKED)
        diagnostics = {
            "r_hat": np.nanmax(_flat(az.rhat(posterior))),
            "effective_size": np.nanmin(_flat(az.ess(posterior))),
            "divergent_share": float(trace["sample_stats"]["diverging"].mean()),
            "grid_nodes": grid.size,
            "quadrature_scatter": np.std(true - np.subtract(*quadrature(values, _CHECKED))),
            "quadrature_error": error,
        }
        if not diagnostics["quadrature_scatter"] <= 10 * _TOLERANCE:  # these draws are no guide
            grid = Grid(grid.luminosity.split(), grid.stretch.split())
        elif diagnostics["quadrature_scatter"] > _TOLERANCE:
            grid, _ = refined(likelihood, grid, values, _CHECKED, _TOLERANCE / 4, centred=True)
        elif diagnostics["divergent_share"] >= _MOST_DIVERGENT and settings["target_accept"] < 0.99:
            settings["target_accept"] = 0.99
        elif not diagnostics["r_hat"] < 1.01 and thinning == 1:
            thinning = 4
        else:
            break
    checks = {
        "The chains disagree: R̂ is {r_hat:.3f}. Ask for more draws.": diagnostics["r_hat"] < 1.01,
        "{divergent_share:.1%} of the transitions diverged.": diagnostics["divergent_share"]
        < _MOST_DIVERGENT,
        "The quadrature did not converge: ln 𝓛 scatters by {quadrature_scatter:.2g}.": (
            diagnostics["quadrature_scatter"] <= _TOLERANCE
        ),
    }
    problems = [text.format(**diagnostics) for text, passed in checks.items() if not passed]
    found = {name: posterior[name].values for name in names}
    return Outcome(found, {}, np.nan, np.nan, np.nan, coordinates.free_dimensions, diagnostics, problems)


def _first_grid(likelihood: Likelihood) -> Grid:
    """A free φ can swell where nothing is seen and feed on a coarse panel's negative weights.

    So panels are narrower than a surface's knots, and none lies across the edge of a redshift window.
    """
    formula, frame = likelihood.parameters.model.formula, likelihood.sample.frame
    widths = np.array([0.15, 0.1] if any(map(any, formula.kinks)) else [0.5, 0.27])
    spans = np.ptp([frame.log_l_range, np.log1p(frame.z_range)], axis=1)
    for knots in filter(None, formula.shapes.values()):
        widths = np.minimum(widths, 0.8 * spans / knots)
    grid = even_grid(likelihood, *widths)
    parts = [part for survey in likelihood.sample.surveys for part in survey.selection]
    windows = [
        np.clip(part.knots("z"), *frame.z_range) for part in parts if isinstance(part, RedshiftWindows)
    ]
    return Grid(
        grid.luminosity, Axis(np.unique(np.concatenate([grid.stretch.edges, *map(np.log1p, windows)])))
    )


def _with_quadrature(model: pm.Model, quadrature: Quadrature) -> pm.Model:
    graph, _ = fgraph_from_model(model)
    node = next(node for node in graph.apply_nodes if isinstance(node.op, PoissonProcess))
    graph.replace(node.outputs[0], PoissonProcess(quadrature.likelihood, quadrature)(*node.inputs))
    return model_from_fgraph(graph, mutate_fgraph=True)


def _sample(model: pm.Model, **settings: Any) -> Any:
    try:
        import nutpie
    except ImportError:
        raise InputError(
            "NUTS needs nutpie. Install lfbayes with its extra 'nuts', or install nutpie."
        ) from None
    return nutpie.sample(nutpie.compile_pymc_model(model), **settings)


def _some_draws(posterior: xr.Dataset, parameters: Parameters, rng: np.random.Generator) -> dict[str, Array]:
    chosen = tuple(rng.integers(posterior.sizes[dim], size=_CHECKED) for dim in ("chain", "draw"))
    return {
        name: np.full((_CHECKED, *parameters.shape(name)), prior.value)
        if isinstance(prior := parameters.priors[name], Fixed)
        else posterior[name].values[chosen]
        for name in parameters.inputs
    }


def _flat(statistics: xr.Dataset) -> Array:
    return np.concatenate([np.ravel(variable) for variable in statistics.data_vars.values()])
