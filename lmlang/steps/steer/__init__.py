"""Generating text with a language vector added.

`steer.py` and `calibrate.py` declare the two steps, on the options in `options.py`. Their work is
done by `sweep.py` and `calibration.py`, which both put together three things: texts to start from
(`examples.py`, `user_prompts.py`), what is added to the model (`settings.py`), and the model
(`generator.py`). Calibration runs the search of `search.py` on the text of `practice.py`, with the
losses of `screening.py`.
"""

from lmlang.steps.steer.calibrate import Calibrate
from lmlang.steps.steer.steer import Steer

__all__ = ["Calibrate", "Steer"]
