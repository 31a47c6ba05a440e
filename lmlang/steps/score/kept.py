"""The share of meaning that is kept: where a score lies between its floor and `native`'s score."""

import numpy as np

from lmlang.artifacts.estimates import Estimate

NATIVE_AT_FLOOR = "native is not clearly above the floor"


def share_kept(
    score: Estimate, floor: Estimate, native: Estimate, native_floor: Estimate
) -> np.ndarray:
    """100 (score - floor) / (native - floor) in each resample, or NaN if that means nothing.

    `floor` is that of the outputs that got `score`. Native must also beat its own floor, since
    the right script alone would lift it above the floor of outputs in a wrong one.
    """
    gained, possible = (score - floor).draws, (native - floor).draws
    lowest_leads = [(native - one).interval()[0] for one in (floor, native_floor)]
    has_room = all(lead > 0 for lead in lowest_leads)  # false too with too few for an interval
    return 100 * gained / np.where(has_room & (possible != 0), possible, np.nan)
