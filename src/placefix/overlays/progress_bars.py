"""tqdm and its like, which yield the items that they are given."""

from placefix.interpreter.operations.iteration import pass_through
from placefix.interpreter.overlay import Overlay

_BARS = """tqdm.**.tqdm* rich.progress.track fastprogress.**.progress_bar progressbar.progressbar
    pyprind.prog_bar pyprind.prog_percent alive_progress.alive_it barbar.Bar
    torch.hub.tqdm torch.utils.model_zoo.tqdm"""

OVERLAY = Overlay({_BARS: pass_through})
