"""Lin's concordance correlation, for arrays and tensors alike."""

from typing import Any


def concordance(covariance: Any, variances: Any, gap: Any) -> Any:
    """From the sum of the two `variances` and the `gap` between the means. It is 0 where nothing varies."""
    whole = variances + gap**2
    return 2 * covariance / (whole + (whole == 0))
