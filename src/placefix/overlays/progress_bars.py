"""tqdm and its like, which yield the items that they are given."""

from placefix.interpreter.operations.iteration import pass_through
from placefix.interpreter.overlay import Overlay

OVERLAY = Overlay({"tqdm.**.tqdm* rich.progress.track fastprogress.**.progress_bar": pass_through})
