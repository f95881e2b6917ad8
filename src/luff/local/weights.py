"""Finding a local model's GGUF file: on this machine, or downloaded and, if need be, converted."""

import importlib.util
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from luff.errors import ModelUnavailableError, UsageError
from luff.extras import how_to_add
from luff.local import hub, room
from luff.local.catalogue import Catalogue, Entry
from luff.local.model import LocalModel

DEFAULT_QUANT = "Q4_K_M"

_SOURCES = ["config.json", "tokenizer.json", "model.safetensors"]
_CONVERTED_SHARE = 8.5 / 16  # the bits of a weight in Q8_0, and in bfloat16


def open_model(spec: str, consent: Callable[[str], bool], notify: Callable[[str], None]) -> LocalModel:
    """`spec` is REPO[:QUANT], the path of a GGUF file, or empty for the best model that can be had."""
    catalogue = Catalogue.load()
    entries = _candidates(spec, catalogue)
    entry, path = _cached(entries, notify) or _downloaded(entries, consent, notify)
    handling = catalogue.handling(entry)
    if handling.notice:
        notify(f"Using local:{entry.name}. {handling.notice}")
    return LocalModel(entry, handling, path)


def at_hand(spec: str) -> str | None:
    """The name of the model that `spec` gives without a download, if there is one."""
    return next((entry.name for entry in _on_this_machine(_candidates(spec, Catalogue.load()))), None)


def _candidates(spec: str, catalogue: Catalogue) -> list[Entry]:
    if not all(map(importlib.util.find_spec, ("xllamacpp", "huggingface_hub", "gguf"))):
        raise ModelUnavailableError(
            f"The local model is not installed. Set a provider's key, or add it with: {how_to_add('local')}"
        )
    if spec.lower().endswith(".gguf"):
        path = os.path.realpath(os.path.expanduser(spec))  # noqa: PTH111 - Path's own can raise
        if not os.path.isfile(path):  # noqa: PTH113
            raise UsageError(f"The model file {path} does not exist.")
        return [Entry(path)]
    if spec and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(:\w+)?", spec):
        raise UsageError(f"local:{spec} is not a model. Write local:OWNER/REPO[:QUANT], or the path of a .gguf file.")
    return [catalogue.entry(spec)] if spec else [entry for entry in catalogue.models if entry.default]


def _on_this_machine(entries: list[Entry]) -> list[Entry]:
    """Those that fit in memory or, if none does, the last, which is the smallest."""
    present = [entry for entry in entries if Path(entry.name).is_absolute() or _Repository(entry).cached()]
    return [entry for entry in present if not _memory_shortage(entry)] or present[-1:]


def _memory_shortage(entry: Entry) -> str | None:
    if entry.memory_gb <= (memory := room.memory_gb()):
        return None
    return f"{entry.name} needs a machine with {entry.memory_gb:g} GB of memory, and this one has {memory:.1f} GB."


def _warn_of_memory(entry: Entry, notify: Callable[[str], None]) -> None:
    if shortage := _memory_shortage(entry):
        notify(f"{shortage} It may be very slow, or fail to load.")


def _cached(entries: list[Entry], notify: Callable[[str], None]) -> tuple[Entry, Path] | None:
    for entry in _on_this_machine(entries):
        if Path(entry.name).is_absolute():
            return entry, Path(entry.name)
        _warn_of_memory(entry, notify)
        repository = _Repository(entry)
        try:
            if files := repository.cached():
                return entry, repository.usable(files, notify)
        except ModelUnavailableError as error:
            if entry is entries[-1]:
                raise
            notify(f"{error} Trying a smaller model.")
    return None


def _downloaded(
    entries: list[Entry], consent: Callable[[str], bool], notify: Callable[[str], None]
) -> tuple[Entry, Path]:
    declined = []
    for entry in entries:
        if entry is not entries[-1] and (shortage := _memory_shortage(entry)):
            notify(f"{shortage} Trying a smaller model.")
            continue
        _warn_of_memory(entry, notify)
        repository = _Repository(entry)
        try:
            repository.check_disk()
            described = f"{entry.name} ({entry.size or repository.size()})"
            if consent(f"Download the local model {described}?"):
                return entry, repository.download(notify)
            declined.append(described)
        except ModelUnavailableError as error:
            if entry is entries[-1]:
                raise
            notify(f"{error} Trying a smaller model.")
    raise ModelUnavailableError(
        f"The local model has to be downloaded first: {', or else '.join(declined)}. Allow that with --yes "
        "(allow_download=True in the library), or set a provider's key, such as OPENAI_API_KEY."
    )


def _check_disk(folder: Path, needed_gb: float, purpose: str) -> None:
    if needed_gb > (free := room.free_disk_gb(folder)):
        raise ModelUnavailableError(
            f"Cannot {purpose}: that needs {needed_gb:.1f} GB of disk, and {folder} has {free:.1f} GB free. "
            "HF_HOME can name another place."
        )


class _Files(NamedTuple):
    """Those of one whole model, in Hugging Face's cache."""

    snapshot: Path
    names: list[str]


class _Repository:
    def __init__(self, entry: Entry) -> None:
        from huggingface_hub import constants

        self._id, _, self._quant = entry.name.partition(":")
        self._disk_gb, self._cache = entry.disk_gb, Path(constants.HF_HUB_CACHE)
        self._folder = self._cache / f"models--{self._id.replace('/', '--')}"

    def cached(self) -> _Files | None:
        for snapshot in sorted(self._folder.glob("snapshots/*"), key=lambda folder: -folder.stat().st_mtime):
            names = [file.relative_to(snapshot).as_posix() for file in snapshot.rglob("*") if file.is_file()]
            if wanted := self._wanted(names):
                return _Files(snapshot, wanted)
        return None

    def check_disk(self) -> None:
        """What an interrupted download has left counts as downloaded."""
        downloaded = sum(blob.stat().st_size for blob in self._folder.glob("blobs/*")) / room.GB
        _check_disk(self._cache, self._disk_gb - downloaded, f"download {self._id}")

    def size(self) -> str:
        return f"{sum(hub.metadata(self._id, name).size or 0 for name in self._offered()) / 1e6:,.0f} MB"

    def download(self, notify: Callable[[str], None]) -> Path:
        names = self._offered()
        paths = [hub.download(self._id, name) for name in names]
        return self.usable(_Files(paths[0].parents[names[0].count("/")], names), notify)

    def _offered(self) -> list[str]:
        from huggingface_hub import model_info

        names = [file.rfilename for file in hub.ask(self._id, lambda: model_info(self._id)).siblings or ()]
        if wanted := self._wanted(names):
            return wanted
        others = ", ".join(name for name in names if name.endswith(".gguf")) or "none"
        raise UsageError(f"{self._id} has no {self._quant or DEFAULT_QUANT} model. Its GGUF files: {others}.")

    def _wanted(self, names: list[str]) -> list[str]:
        """The files of one whole model among `names`: its GGUF parts, or else what converts to one."""
        pattern = rf"(?!.*mmproj)(.*[-._/])?{self._quant or DEFAULT_QUANT}(-\d+-of-(\d+))?\.gguf"
        parts = [match for name in sorted(names) if (match := re.fullmatch(pattern, name, re.IGNORECASE))]
        if parts and len(parts) >= (count := int(parts[0][3] or 1)):
            return [part.string for part in parts[:count]]
        return _SOURCES if self._quant.upper() in ("", "Q8_0") and set(_SOURCES) <= set(names) else []

    def usable(self, files: _Files, notify: Callable[[str], None]) -> Path:
        """The GGUF file, which is made now if need be."""
        snapshot, names = files
        if names != _SOURCES:
            return snapshot / names[0]
        from huggingface_hub import cached_assets_path

        try:
            converted = cached_assets_path("luff", self._id, snapshot.name) / "Q8_0.gguf"
            if not converted.exists():
                from luff.local.convert import convert

                weights_gb = (snapshot / "model.safetensors").stat().st_size / room.GB
                _check_disk(converted.parent, weights_gb * _CONVERTED_SHARE, f"convert {self._id}")
                notify(f"Converting {self._id} to GGUF. This is done once.")
                convert(snapshot, converted)
        except OSError as error:
            raise ModelUnavailableError(f"Cannot convert {self._id}: {error}.") from None
        return converted
