"""Crowley and Zisserman 2013, "Of Gods and Goats", sections 4 and 5. No pretrained model.

`pipeline` runs the stages in order, and `config` holds their hyperparameters.
"""

from dipinto.learners.parts.detector import load
from dipinto.learners.parts.pipeline import learn

__all__ = ["learn", "load"]
