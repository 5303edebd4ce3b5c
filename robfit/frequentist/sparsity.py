"""The error density at the fitted quantile, which sets its standard errors: three estimates, as in R's quantreg.

Each takes residuals, or rows, that are already divided by their scale.
"""

import numpy as np
from scipy import special

from robfit.core.planes import Planes
from robfit.numerics.arrays import Array
from robfit.solvers.lad import solve_quantile

# The gap between two fits carries the rounding of both, which their few defining rows magnify.
_TWO_FITS = 20


def bandwidth(n: int, q: float) -> float:
    """Hall and Sheather's bandwidth on the scale of probabilities."""
    z = special.ndtri(q)
    squared_density = np.exp(-z * z) / (2 * np.pi)
    return (1.5 * special.ndtri(0.975) ** 2 * squared_density / ((2 * z * z + 1) * n)) ** (1 / 3)


def _inner_bandwidth(n: int, q: float) -> float:
    """`bandwidth`, halved until q ± h is a quantile."""
    h = bandwidth(n, q)
    while h >= min(q, 1 - q):
        h /= 2
    return h


def common_density(residual: Array, on_plane: int, p: int, q: float) -> float:
    """One density for all rows: the inverse slope of the ordered residuals nearest zero, past the exact ones."""
    n = len(residual)
    last = min(on_plane + max(p + 1, int(np.ceil(n * bandwidth(n, q)))) + 1, n)
    if last - on_plane < 2:
        return np.nan
    nearest = residual[np.argsort(np.abs(residual), kind="stable")[on_plane:last]]
    position = np.linspace(-1, 1, len(nearest))
    columns = np.array([np.ones_like(position), position]).T
    unit = np.median(np.abs(nearest))
    rise = np.ptp(nearest) / 2 / unit
    if len(nearest) > 2:
        rise = solve_quantile(columns, np.sort(nearest) / unit, 0.5).beta[1]
    return (len(nearest) - 1) / (2 * (n - p) * rise * unit) if rise > 1e-9 else np.nan


def spacings(planes: Planes, q: float, start: Array) -> Array:
    """Each row's inverse density, from the gap between the fits at q ± h (Hendricks and Koenker); 0 if they cross."""
    h = _inner_bandwidth(len(planes.y), q)
    gap = planes.X @ (planes.quantile(q + h, start).beta - planes.quantile(q - h, start).beta)
    return np.where(gap > _TWO_FITS * planes.resolution, gap / (2 * h), 0.0)


def kernel_densities(residual: Array, q: float) -> Array:
    """Each row's term in a normal kernel estimate of the density at zero (Powell)."""
    h = _inner_bandwidth(len(residual), q)
    spread = min(residual.std(ddof=1), np.subtract(*np.quantile(residual, [0.75, 0.25])) / 1.34)
    width = (special.ndtri(q + h) - special.ndtri(q - h)) * (spread if spread > 0 else residual.std(ddof=1))
    return np.exp(-0.5 * (residual / width) ** 2) / (width * np.sqrt(2 * np.pi))
