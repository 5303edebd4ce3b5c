"""Error families, and the names by which users choose them."""

from dataclasses import dataclass

from robfit.errors import RobfitError, suggestion
from robfit.families.base import Family, Shape
from robfit.families.contaminated import Contaminated
from robfit.families.lognormal_scale import LognormalScale
from robfit.families.normal import Normal
from robfit.families.quantile import CheckLoss, Laplace, Quantile
from robfit.families.student_t import StudentT

__all__ = ["CheckLoss", "Family", "MEstimator", "Quantile", "Shape", "StudentT", "as_family"]


@dataclass(frozen=True)
class MEstimator:
    """A loss that is no likelihood, so that it has a fit but no posterior."""

    name: str
    high_breakdown: bool
    target = "centre"
    q = 0.5
    kinked = quadratic = is_working_likelihood = is_likelihood = False
    shapes: tuple[Shape, ...] = ()


_NAMED: dict[str, Family | MEstimator] = {
    family.name: family for family in (Normal(), StudentT(), Laplace(), LognormalScale(), Contaminated())
} | {"huber": MEstimator("huber", high_breakdown=False), "mm": MEstimator("mm", high_breakdown=True)}


def as_family(family: object) -> Family | MEstimator:
    """The family meant by an object, a name, "quantile:0.9" or "student_t:4"."""
    if isinstance(family, Family | MEstimator):
        return family
    if not isinstance(family, str):
        raise RobfitError(f"family must be a name or an instance such as rf.StudentT(nu=4), not {family!r}")
    if family in _NAMED:
        return _NAMED[family]
    name, _, text = family.partition(":")
    if name not in ("quantile", "student_t"):
        raise RobfitError(f"there is no family {family!r}; {suggestion(family, [*_NAMED, 'quantile:0.9'])}")
    try:
        number = float(text)
    except ValueError:
        raise RobfitError(
            f"family {family!r} needs a number after the colon, as in 'quantile:0.9' or 'student_t:4'"
        ) from None
    return Quantile(number) if name == "quantile" else StudentT(nu=number)
