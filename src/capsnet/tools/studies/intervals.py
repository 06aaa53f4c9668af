"""Confidence intervals over seeds, at 95%."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from scipy import stats


class Interval(NamedTuple):
    middle: float
    margin: float | None  # half its width. One seed gives none

    @classmethod
    def of_mean(cls, values: Sequence[float]) -> "Interval":
        """Student's."""
        if len(values) < 2:
            return cls(values[0], None)
        return cls(statistics.fmean(values), _margin(_variance_of_mean(values), len(values) - 1))

    @classmethod
    def of_difference(cls, first: Sequence[float], second: Sequence[float]) -> "Interval":
        """Welch's, for the first mean minus the second. The variances may differ."""
        middle = statistics.fmean(first) - statistics.fmean(second)
        if min(len(first), len(second)) < 2:
            return cls(middle, None)
        a, b = _variance_of_mean(first), _variance_of_mean(second)
        if not a + b:
            return cls(middle, 0.0)
        freedom = (a + b) ** 2 / (a**2 / (len(first) - 1) + b**2 / (len(second) - 1))
        return cls(middle, _margin(a + b, freedom))

    @property
    def excludes_zero(self) -> bool:
        return self.margin is not None and abs(self.middle) > self.margin


def _variance_of_mean(values: Sequence[float]) -> float:
    return statistics.variance(values) / len(values)


def _margin(variance: float, freedom: float) -> float:
    return float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance)
