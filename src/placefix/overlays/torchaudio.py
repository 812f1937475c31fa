"""torchaudio, whose functional filters and transforms work where their waveform is."""

from placefix.interpreter.operations.tensors import keep_device
from placefix.interpreter.overlay import Overlay

_FUNCTIONS = """lfilter filtfilt biquad *_biquad resample spectrogram amplitude_to_DB gain
    compute_deltas preemphasis deemphasis mu_law_encoding mu_law_decoding"""

OVERLAY = Overlay({f"torchaudio.functional.**.{name}": keep_device for name in _FUNCTIONS.split()})
