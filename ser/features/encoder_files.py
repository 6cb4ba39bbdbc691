"""Where a pretrained encoder's files are: on the Hugging Face Hub at one commit, or in a folder."""

import hashlib
import json
import logging
import pickle
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from ser.errors import UserError
from ser.support.files import user_path
from ser.support.progress import say

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # whole, or in shards that <name>.index.json lists
DIGEST = "sha256:"  # begins a folder's revision; a hub revision is a commit
LONGEST_WAIT_SECONDS = 86_400  # a timeout of years, set to mean none, overflows when the client connects


@dataclass(frozen=True)
class Checkpoint:
    """An encoder's name or folder, and the revision that fixes its weights. No code is read."""

    name: str
    revision: str

    @classmethod
    def pin(cls, name: str, revision: str | None = None) -> "Checkpoint":
        """With a commit or a digest this reads nothing. A branch, a tag or None is looked up."""
        if revision and re.fullmatch(rf"[0-9a-f]{{40}}|{DIGEST}[0-9a-f]{{64}}", revision):
            return cls(name, revision)
        if (folder := user_path(name)).is_dir():
            if revision:
                raise UserError(f"The encoder {name} is a folder, which has no revision '{revision}'.")
            return cls(str(folder.resolve()), cls(str(folder), DIGEST)._digest())
        if (config := _download(name, revision, CONFIG)) is None:
            raise UserError(f"The encoder {name} has no {CONFIG}, so it is not in transformers' format.")
        return cls(name, config.parent.name)

    @property
    def is_folder(self) -> bool:
        return self.revision.startswith(DIGEST)

    def config(self) -> dict[str, Any]:
        return self._json(PREPROCESSOR, optional=True) | self._json(CONFIG)

    def weight_files(self) -> list[Path]:
        """Downloads them if need be."""
        for name in WEIGHTS:
            if whole := self._find(name):
                return [whole]
            if shards := self._json(f"{name}.index.json", optional=True).get("weight_map"):
                return [self._require(Path(shard).name) for shard in sorted(set(shards.values()))]
        raise UserError(f"The encoder {self.name} has neither {' nor '.join(WEIGHTS)}.")

    def tensors(self) -> dict[str, Callable[[], Tensor]]:
        """A reader for each tensor, so that a decoder and unused layers are never loaded."""
        if self.is_folder and self._digest() != self.revision:
            raise UserError(
                f"The encoder in {self.name} has changed since this model or run was made. "
                "Put the old files back, or train again."
            )
        return {name: read for path in self.weight_files() for name, read in _readers(path).items()}

    def _digest(self) -> str:
        total = hashlib.sha256(json.dumps(self.config(), sort_keys=True).encode())
        for path in self.weight_files():
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        return DIGEST + total.hexdigest()

    def _json(self, file: str, optional: bool = False) -> dict[str, Any]:
        if (path := self._find(file) if optional else self._require(file)) is None:
            return {}
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError, OSError):
            raise UserError(f"{path} cannot be read as a JSON object.") from None

    def _require(self, file: str) -> Path:
        if (path := self._find(file)) is None:
            raise UserError(f"The encoder {self.name} has no {file}.")
        return path

    def _find(self, file: str) -> Path | None:
        if not self.is_folder:
            return _download(self.name, self.revision, file)
        if not (folder := user_path(self.name)).is_dir():
            raise UserError(f"The encoder's folder {self.name} is missing. Copy or link it to that path.")
        return folder / file if (folder / file).is_file() else None


def _readers(path: Path) -> dict[str, Callable[[], Tensor]]:
    try:
        if path.suffix == ".bin":
            state = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
            return {name: tensor.detach for name, tensor in state.items()}
        file = safetensors.safe_open(path, "pt")
    except (
        safetensors.SafetensorError,
        pickle.UnpicklingError,
        OSError,
        EOFError,
        RuntimeError,
        AttributeError,
    ) as error:
        if "not in the zipfile format" in str(error):
            raise UserError(
                f"{path} is damaged, or is in torch's format of before 1.6, which cannot be read safely. "
                "If you trust it, save its tensors as model.safetensors beside it."
            ) from None
        raise UserError(
            f"{path} is damaged, or holds more than tensors. Delete it, and fetch or copy it again."
        ) from None
    return {name: partial(file.get_tensor, name) for name in file.keys()}  # noqa: SIM118


def _download(name: str, revision: str | None, file: str) -> Path | None:
    """The file in the hub's cache, or None if the repository has none. A known commit needs no network."""
    import huggingface_hub as hub
    from huggingface_hub import constants, errors
    from huggingface_hub.utils import validate_repo_id

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT_SECONDS)
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it reports each retry, and advertises tokens
    try:
        validate_repo_id(name)
        if revision and re.fullmatch("[0-9a-f]{40}", revision):
            if (known := hub.try_to_load_from_cache(name, file, revision=revision)) is not None:
                return Path(known) if isinstance(known, str) else None
            if file.endswith((".safetensors", ".bin")):
                say(f"Downloading {file} of {name} from huggingface.co.")
        return Path(hub.hf_hub_download(name, file, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.RevisionNotFoundError:
        raise UserError(f"The encoder {name} has no revision {revision}. Set method.revision=null.") from None
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise UserError(
            f"The encoder '{name}' is neither a folder nor a model that huggingface.co lets you read. "
            "Check its spelling; a private model needs HF_TOKEN."
        ) from None
    except Exception as error:  # the client lets its HTTP library's errors through
        raise UserError(
            f"The encoder {name} is not on this computer, and huggingface.co did not supply it "
            f"({type(error).__name__}). Check its name, and run `ser fetch {name}` while online."
        ) from None
    finally:
        logger.setLevel(level)
