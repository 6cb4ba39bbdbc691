"""Waveform to tensor, as torch modules."""

from ser.features.cochlea import AuditorySpectrogram
from ser.features.entropy import Entropies, entropies
from ser.features.modulation import SpectroTemporalModulation

__all__ = ["AuditorySpectrogram", "Entropies", "SpectroTemporalModulation", "entropies"]
