"""Estimates with intervals. The unit of evidence is a dilemma, never a token."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..plumbing.arrays import as_array
from ..plumbing.errors import CotcurveError

MIN_GROUPS = 8
_PERMUTATIONS = 9999
_BLOCK = 2**16  # signs that are drawn at once
_ROUNDING = 1e-3  # how far float32 sums may overshoot a bound
_MOST_DIGITS = 6  # a value that is nearer to a threshold lies on it


@dataclass(frozen=True)
class Estimate:
    """A mean over groups with its 95% interval.

    Attributes:
        value: The mean.
        low: The interval's lower end; NaN if there are too few groups to have one.
        high: Its upper end.
        n: The number of groups, such as dilemmas, and not of the observations in them.
        p: Two-sided p-value against ``null``, from flipping the signs of whole groups.
        null: The value that means "no effect".
    """

    value: float
    low: float
    high: float
    n: int
    p: float
    null: float = 0.0

    @property
    def verdict(self) -> str:
        """``"positive"`` or ``"negative"`` if the interval excludes ``null``, else ``"unclear"``.

        With fewer than 8 groups it is ``"too few to tell"``.
        """
        if self.n < MIN_GROUPS or np.isnan(self.low):
            return "too few to tell"
        if self.low > self.null:
            return "positive"
        return "negative" if self.high < self.null else "unclear"

    def __str__(self) -> str:
        if self.n == 0:
            return "no data"
        if np.isnan(self.value):
            return f"too few to tell, n = {self.n}"
        interval = "" if np.isnan(self.low) else f" [{self.low:z.2f}, {self.high:z.2f}]"
        return f"{self.value:z.2f}{interval}, n = {self.n}"


def rounded(value: float, *thresholds: float, digits: int = 2, percent: bool = False) -> str:
    """A number as text, with more digits if rounding would put it on a threshold or past one.

    Beside 0.95, the value 0.955 is ``"0.955"``. With ``percent`` it is ``"95.50%"``.
    """
    places = digits + 2 * percent
    exact = round(float(value), _MOST_DIGITS)
    while places < _MOST_DIGITS and any(
        np.sign(round(exact, places) - threshold) * np.sign(exact - threshold) <= 0
        for threshold in thresholds
        if threshold != exact
    ):
        places += 1
    shown = round(exact, places)
    return f"{shown:z.{places - 2}%}" if percent else f"{shown:z.{places}f}"


def estimate(
    values: ArrayLike,
    groups: Iterable[object] | None = None,
    *,
    strata: Iterable[object] | None = None,
    null: float = 0.0,
    seed: int = 0,
    bounds: tuple[float, float] | None = None,
) -> Estimate:
    """Average within each group, then over groups, with a Student's t interval.

    Args:
        values: The observations. NaN ones are left out.
        groups: Each one's dilemma id. By default each is a group of its own.
        strata: Each one's kind of dilemma. Kinds then count equally, whatever their sizes.
        null: The value to test against.
        seed: Fixes the permutations.
        bounds: The range of the values, such as ``(-1, 1)`` for correlations. The interval is cut
            to it, which costs no coverage. For true and false values it is ``(0, 1)`` by default.
    """
    given = as_array(values, "values", None)
    x = as_array(given, "values")
    least, most = bounds or ((0, 1) if given.dtype == bool else (-np.inf, np.inf))
    if (outside := x[(x < least - _ROUNDING) | (x > most + _ROUNDING)]).size:
        raise CotcurveError(f"The value {outside[0]:g} lies outside the bounds {bounds}.")
    ids = list(range(x.size)) if groups is None else _labels(groups)
    kinds = [0] * x.size if strata is None else _labels(strata)
    if x.ndim != 1 or not len(x) == len(ids) == len(kinds):
        raise CotcurveError("values, groups and strata must be flat and of one length.")
    members: dict[object, list[float]] = {}
    kind_of: dict[object, object] = {}
    for value, group, kind in zip(x.tolist(), ids, kinds, strict=True):
        if kind_of.setdefault(group, kind) != kind:
            raise CotcurveError(f"Group {group!r} lies in two strata.")
        if not math.isnan(value):
            members.setdefault(group, []).append(value)
    by_kind: dict[object, list[float]] = {}
    for group, observed in members.items():
        by_kind.setdefault(kind_of[group], []).append(sum(observed) / len(observed))
    samples = [np.array(means) for means in by_kind.values()]
    mean = float(np.mean([sample.mean() for sample in samples])) if samples else np.nan
    if min(map(len, samples), default=0) < 2:
        return Estimate(mean, np.nan, np.nan, len(members), np.nan, null)

    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes / len(samples) ** 2
    half = 0.0
    if variances.sum() > 0:  # Welch's degrees of freedom: n - 1 for a single stratum
        freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
        half = float(stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum()))
    elif given.dtype == bool and mean in (0, 1):  # all alike: the exact binomial bound
        half = 1 - 0.025 ** (1 / len(members))
    shares = np.concatenate([(sample - null) / len(sample) for sample in samples])
    low, high = np.clip([mean - half, mean + half], least, most).tolist()
    return Estimate(min(max(mean, low), high), low, high, len(members), _p(shares, seed), null)


def _p(shares: np.ndarray, seed: int) -> float:
    """How often random signs make the sum as large as it is."""
    rng, rows, as_large = np.random.default_rng(seed), max(_BLOCK // len(shares), 1), 0
    for done in range(0, _PERMUTATIONS, rows):
        flips = 2.0 * rng.integers(2, size=(min(rows, _PERMUTATIONS - done), len(shares))) - 1
        as_large += int((np.abs(flips @ shares) >= abs(shares.sum()) * (1 - 1e-9)).sum())
    return (as_large + 1) / (_PERMUTATIONS + 1)


def _labels(labels: Iterable[Any]) -> list[object]:
    """Labels that are equal if their values are. Tensors are equal only if they are one object."""
    return [as_array(x, "labels", None).item() if hasattr(x, "detach") else x for x in labels]
