"""What planning found."""

import math

from gptools.planning import Estimates, Forecast
from gptools.study.output.findings import Findings


def of_planning(
    estimates: Estimates | None = None, forecast: Forecast | None = None, matching_me: float = math.nan
) -> Findings:
    """The arguments come from `gptools.planning`; there are none for a training set of a size that it does not take."""
    if estimates is None:
        return Findings(["This training set is too small, or too large, for its learning curve to be measured."])
    implied = "" if math.isnan(matching_me) else f", and the measured curve implies {matching_me:,.0f}"
    return Findings([str(forecast), f"The kinship suggests {estimates.me:,.0f} independent segments (Me){implied}."])
