"""Features on disk, keyed by the audio's content and the feature's settings and code."""

from pathlib import Path

import safetensors
import safetensors.torch

from ser.files import write_whole
from ser.frames import Frames, Value
from ser.parts import Feature, Part
from ser.recipes import feature_digest


class FeatureCache:
    """One small file a clip, written whole, so that any number of jobs can share the folder."""

    def __init__(self, root: Path, feature: Feature, distortion: Part | None = None) -> None:
        digests = [feature_digest(part) for part in (feature, distortion) if part is not None]
        key = all(digests) and "-".join(str(each)[:24] for each in digests)
        self.folder = key and root / "features" / f"{feature.kind or 'own'}-{key}"

    def get(self, content: str) -> Value | None:
        """A batch of one clip, or None if it has to be computed."""
        if not self.folder:
            return None
        try:
            tensors = safetensors.torch.load((self.folder / content).read_bytes())
        except (OSError, safetensors.SafetensorError):
            return None
        return Frames(**tensors) if "lengths" in tensors else tensors["values"]

    def put(self, content: str, value: Value) -> None:
        if self.folder:
            parts = (
                {"values": value.values, "lengths": value.lengths}
                if isinstance(value, Frames)
                else {"values": value}
            )
            entry = safetensors.torch.save({name: tensor.contiguous() for name, tensor in parts.items()})
            write_whole(self.folder / content, entry)
