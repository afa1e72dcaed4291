"""The interval of a share. It stands apart from `statistics`, so that the judge needs no numpy."""

import math
from statistics import NormalDist


def wilson_interval(share: float, size: float, alpha: float = 0.05) -> tuple[float, float]:
    """It stays honest for few cases and near 100%."""
    limit = NormalDist().inv_cdf(1 - alpha / 2) ** 2 / size
    middle = (share + limit / 2) / (1 + limit)
    reach = math.sqrt(limit * share * (1 - share) + limit**2 / 4) / (1 + limit)
    # Rounding must not leave a share of 0 or 1 outside.
    return min(max(middle - reach, 0), share), max(min(middle + reach, 1), share)
