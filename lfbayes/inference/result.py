"""A result is an `xarray.DataTree` in ArviZ's layout. This module makes one and reads one back."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from lfbayes.errors import InputError
from lfbayes.inference.columns import to_dataset, to_table
from lfbayes.inference.coordinates import poisson_node
from lfbayes.inference.evidence import Outcome
from lfbayes.likelihood.parameters import Parameters
from lfbayes.models.model import Model
from lfbayes.models.priors import Fixed, Prior, prior_from_plain
from lfbayes.numerics import Array
from lfbayes.surveys.frame import Frame
from lfbayes.surveys.identity import digest
from lfbayes.surveys.sample import Sample
from lfbayes.surveys.survey import Survey

FORMAT = 1
_LIBRARIES = ("lfbayes", "pymc", "pytensor", "xarray", "astropy", "numpy", "scipy")
# A posterior presses on an edge when this share of it lies within a quarter of its sd from the edge.
_PRESSING = 0.03

type Result = xr.DataTree


def assemble(built: pm.Model, outcome: Outcome, settings: dict[str, Any]) -> Result:
    """The result of sampling a PyMC model."""
    likelihood = poisson_node(built).op.likelihood
    sample, parameters = likelihood.sample, likelihood.parameters
    k, highest = outcome.free_parameters, outcome.max_log_likelihood
    evidence = {
        "log_evidence": outcome.log_evidence,
        "log_evidence_error": outcome.log_evidence_error,
        "max_log_likelihood": highest,
        "aic": 2 * k - 2 * highest,
        "bic": k * np.log(max(len(sample), 1)) - 2 * highest,
        "free_parameters": k,
        "sources": len(sample),
    }
    draws = {name: np.arange(settings[f"{name}s"]) for name in ("chain", "draw")}
    order = [name for name in dict.fromkeys([*parameters.priors, *outcome.draws]) if name in outcome.draws]
    posterior = _labelled(built, {name: outcome.draws[name] for name in order}, draws)
    for name, prior in parameters.priors.items():
        if name in posterior:
            posterior[name].attrs["prior"] = str(prior)
    notes = {
        "problems": "\n".join(outcome.problems),
        "edges": "\n".join(_edges(outcome.draws, parameters.priors)),
    }
    own = {*parameters.priors, *(f"{name}_modes" for name in parameters.priors), "poisson_process"}
    nuisance = {
        name: prior for name, prior in parameters.priors.items() if name not in parameters.model.priors
    }
    attrs = {
        "lfbayes_format": FORMAT,
        "name": parameters.model.name,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": json.dumps({name: version(name) for name in _LIBRARIES}),
        "sample": json.dumps(sample.to_plain()),
        "model": json.dumps(parameters.model.to_plain()),
        "other_priors": json.dumps({name: prior.to_plain() for name, prior in nuisance.items()}),
        "extensions": ", ".join(sorted(set(built.named_vars) - own)),
        "extra_data": digest(
            *(np.asarray(built.rvs_to_values[rv].eval(mode="FAST_COMPILE")) for rv in built.observed_RVs)
        ),
        **settings,
    }
    groups = {
        "/": xr.Dataset(attrs=attrs),
        "posterior": posterior,
        "evidence": xr.Dataset(evidence),
        "maximum_likelihood": _labelled(built, outcome.best, {}),
        "diagnostics": xr.Dataset(outcome.diagnostics, attrs=notes),
    }
    for number, survey in enumerate(sample.surveys):
        groups[f"sources_{number}"] = to_dataset(survey.catalogue).assign_attrs(survey=survey.name)
    result = with_code(xr.DataTree.from_dict(groups), parameters.model)
    result["diagnostics"]["log_phi_probe"] = xr.DataArray(probe(result, parameters), dims="probe")
    return result


def with_code(result: Result, model: Model) -> Result:
    """The result with its model attached. That stays in memory, as it may hold the user's own code."""
    result.encoding["model"] = model
    return result


def _labelled(built: pm.Model, values: dict[str, Array], leading: dict[str, Array]) -> xr.Dataset:
    variables = {}
    for name, value in values.items():
        named = built.named_vars_to_dims.get(name) or [None] * (value.ndim - len(leading))
        variables[name] = (
            (*leading, *(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named))),
            np.array(value),
        )
    used = {dim for dims, _ in variables.values() for dim in dims}
    coords = {dim: list(labels) for dim, labels in built.coords.items() if dim in used and labels is not None}
    return xr.Dataset(variables, coords=leading | coords)


def _edges(draws: dict[str, Array], priors: dict[str, Prior]) -> list[str]:
    found = []
    for name, prior in priors.items():
        if prior.bounds is None or name not in draws:
            continue
        for side, edge in zip(("lower", "upper"), prior.bounds, strict=True):
            near = abs(draws[name] - edge) < draws[name].std(axis=(0, 1)) / 4
            if np.any(pressing := near.mean(axis=(0, 1)) > _PRESSING):
                at = np.broadcast_to(edge, pressing.shape)[pressing][0]
                found.append(f"{name} presses on the {side} edge of its prior ({at:g})")
    return found


def probe(result: Result, parameters: Parameters) -> Array:
    """ln φ of the first draw at a few points, by which a user's model is recognised after loading."""
    first = {name: value[:1] for name, value in values_of(result, parameters).items()}
    scale = parameters.model.scale
    assert scale is not None
    log_l, z = np.linspace(*scale.log_l_range, 7)[:, None], np.linspace(*scale.z_range, 5)[None]
    return np.array(parameters.model.formula(parameters.of_group(first, 0), log_l, z).ravel())


def checked(result: Any) -> Result:
    """The argument, if it is a result."""
    if not isinstance(result, xr.DataTree) or "lfbayes_format" not in result.attrs:
        raise InputError(
            f"Expected a result of lfbayes.fit or lfbayes.load, but got {type(result).__name__}."
        )
    return result


def sample_of(result: Result, *, catalogues: bool = True) -> Sample:
    """The sample that a result was fitted to. With `catalogues=False`, only its surveys' descriptions."""
    plain = json.loads(checked(result).attrs["sample"])
    surveys = [
        Survey.from_plain(survey, to_table(result[f"sources_{number}"].to_dataset()) if catalogues else None)
        for number, survey in enumerate(plain["surveys"])
    ]
    return Sample.from_plain(plain, surveys)


def frame_of(result: Result) -> Frame:
    """A result's cosmology, reference and ranges, without reading its sources."""
    plain = json.loads(checked(result).attrs["sample"])
    return Sample.from_plain(plain, [Survey.from_plain(plain["surveys"][0])]).frame


def model_of(result: Result) -> Model:
    """The model that a result was fitted with, and its priors."""
    if "model" in checked(result).encoding:
        return result.encoding["model"]  # type: ignore[no-any-return]
    return Model.from_plain(json.loads(result.attrs["model"])).within(frame_of(result))


def other_priors_of(result: Result) -> dict[str, Prior]:
    """The priors of a result's pooling and nuisance parameters."""
    return {name: prior_from_plain(prior) for name, prior in json.loads(result.attrs["other_priors"]).items()}


def parameters_of(result: Result, sample: Sample | None = None) -> Parameters:
    """All of a result's parameters. Give its sample if you have it, to save reading it again."""
    return Parameters(
        sample_of(result) if sample is None else sample, model_of(result), other_priors_of(result)
    )


def values_of(result: Result, parameters: Parameters | None = None) -> dict[str, Array]:
    """The draws of the model's parameters, fixed ones too, with chain and draw as one leading axis.

    Given the result's `parameters`, it has the nuisance parameters as well.
    """
    posterior = result["posterior"].to_dataset()
    model = model_of(result) if parameters is None else parameters.model
    priors, names = (
        (model.priors, model.formula.shapes) if parameters is None else (parameters.priors, parameters.inputs)
    )
    count, values = posterior.sizes["chain"] * posterior.sizes["draw"], {}
    for name in names:
        if isinstance(prior := priors[name], Fixed):
            values[name] = np.full(
                (count, *(parameters.shape(name) if parameters else model.formula.shapes[name])), prior.value
            )
        else:
            draws = posterior[name].transpose("chain", "draw", ...).values
            values[name] = draws.reshape(count, *draws.shape[2:])
    return values
