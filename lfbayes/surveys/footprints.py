"""Where surveys lie on the sky, and who keeps the sky that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import astropy.units as u

from lfbayes.numerics import Array
from lfbayes.surveys.spec import Spec

if TYPE_CHECKING:
    from lfbayes.surveys.survey import Survey


@dataclass(frozen=True, eq=False)
class Footprint(Spec):
    """A region of the sky."""

    @property
    def area(self) -> u.Quantity:
        """Its solid angle."""
        raise NotImplementedError


@dataclass(frozen=True)
class SkyShare:
    """The fraction of its area that a survey keeps in a sample, and the rows that it loses, by reason."""

    fraction: float
    left_out: dict[str, Array]


def share_sky(surveys: Sequence["Survey"]) -> list[SkyShare]:
    """Give each part of the sky to one survey."""
    return [SkyShare(1.0, {}) for _ in surveys]
