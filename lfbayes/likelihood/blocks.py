"""A sample's sources and exposures, gathered by the φ that they see."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lfbayes.likelihood.exposure import Exposure
from lfbayes.likelihood.nodes import Nodes
from lfbayes.likelihood.nuisance import index_nodes
from lfbayes.likelihood.parameters import Parameters
from lfbayes.likelihood.uncertain import Uncertain, integrated
from lfbayes.numerics import Array
from lfbayes.surveys.bands import Radio
from lfbayes.surveys.field import Field
from lfbayes.surveys.sample import Sample, groups_of


class View(NamedTuple):
    """Which φ a source sees.

    Attributes:
        group: Its group.
        flux_scale: Its survey's place among those with an uncertain flux scale, which shifts φ.
        unindexed: If it lacks a spectral index, its band: φ is then averaged over the index.
    """

    group: int
    flux_scale: int | None = None
    unindexed: Radio | None = None


@dataclass(eq=False)
class Block:
    """All that sees one φ.

    Attributes:
        points: The (log_l, z) of exact sources, survey by survey.
        exposures: By (place among the density factors, place among the index nodes), −1 for none.
    """

    points: list[tuple[Array, Array]] = field(default_factory=list)
    uncertain: list[Uncertain] = field(default_factory=list)
    exposures: dict[tuple[int, int], list[Exposure]] = field(default_factory=dict)

    @cached_property
    def simplified(self) -> tuple[list[Nodes], list[Uncertain]]:
        """Its uncertain sources as weighted points and a few integrals. See `Uncertain.simplified`."""
        total = sum(len(own.rows) for own in self.uncertain)
        pairs = [own.simplified(total) for own in self.uncertain]
        return [narrow for narrow, _ in pairs], [wide for _, wide in pairs if len(wide.rows)]

    @cached_property
    def exact(self) -> tuple[Array, Array]:
        """The log_l and z of all its exact sources."""
        log_l, z = zip(*self.points, strict=True)
        return np.concatenate(log_l), np.concatenate(z)


def gather(sample: Sample, parameters: Parameters, fineness: float) -> dict[View, Block]:
    """The blocks of a sample, at a fineness of quadrature."""
    blocks: dict[View, Block] = {}
    # The selection is resolved to a fixed fraction of the expected number, which must shrink as that grows.
    exposure_fineness = fineness * max(1, len(sample) / 1e4) ** 0.25
    indices = index_nodes(sample, fineness) if "spectral_index_mean" in parameters.priors else np.empty(0)
    for group, part in enumerate(groups_of(sample)):
        for own, whole in zip(part.fields, sample.fields, strict=True):
            view = View(group, parameters.place("log_flux_scale", own.name))
            block = blocks.setdefault(view, Block())
            density = parameters.place("log_density_factor", own.name)
            for node, index in enumerate(indices) if whole.has_indices else [(-1, np.nan)]:
                # All groups have the survey's exposure, with the noise that all its sources show.
                exposure = Exposure(whole, exposure_fineness, index)
                block.exposures.setdefault((-1 if density is None else density, node), []).append(exposure)
            unindexed = np.isnan(own.sources.spectral_index) & whole.has_indices
            _add_sources(block, own, np.flatnonzero(~unindexed), fineness)
            if unindexed.any():
                assert isinstance(own.survey.band, Radio)
                block = blocks.setdefault(view._replace(unindexed=own.survey.band), Block())
                _add_sources(block, own, np.flatnonzero(unindexed), fineness)
    return blocks


def _add_sources(block: Block, own: Field, rows: Array, fineness: float) -> None:
    sources = own.sources
    exact = rows[sources.exact[rows]]
    block.points.append((sources.log_l[exact], sources.z[exact]))
    block.uncertain += integrated(own, rows[~sources.exact[rows]], fineness)
