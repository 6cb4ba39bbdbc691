"""Decoding recordings, and finding the speech in them."""

from ser.support.imports import exporting

__all__, __getattr__ = exporting(
    __name__, {"recording": "Recording", "activity": "find_speech", "utterances": "find_utterances"}
)
