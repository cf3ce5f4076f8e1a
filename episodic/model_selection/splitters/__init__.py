"""Splitters: strategies for holding rows out, and for planning the refits of an evaluation."""

from episodic.data.dataset import Dataset
from episodic.model_selection.splitters.base import Splitter
from episodic.model_selection.splitters.group import GroupSplitter
from episodic.model_selection.splitters.random import RandomSplitter
from episodic.model_selection.splitters.time import PeriodSplitter, TimeSplitter

SPLITTERS = (PeriodSplitter, TimeSplitter, GroupSplitter, RandomSplitter)  # in order of precedence


def select_splitter(data: Dataset, method: str = "auto", can_forecast: bool = False) -> Splitter:
    """Return the first applicable splitter. `method` is the value of the `split` setting."""
    splitters = (splitter_type(data, method, can_forecast) for splitter_type in SPLITTERS)
    return next(splitter for splitter in splitters if splitter.is_applicable())
