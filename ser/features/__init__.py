"""Waveform to tensor, as torch modules."""
