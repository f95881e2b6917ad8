"""Which model plain `local` gives on a machine of a given size. Nothing is downloaded or run."""

import importlib.util
import re
import tomllib

import pytest
from support import ROOT, missing

import luff
from luff.local import hub, room, weights
from luff.local.catalogue import Catalogue

QWEN, SMALL, TINY = "Qwen/Qwen3-4B-GGUF", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"


class Machine:
    def __init__(self, folder):
        self.folder, self.memory_gb, self.disk_gb = folder, 32, 100
        self.offered, self.told = [], []

    def has(self, repository, *, converted=True):
        snapshot = self.repository(repository) / "snapshots" / "abc"
        snapshot.mkdir(parents=True)
        for name in ("config.json", "tokenizer.json", "model.safetensors"):
            (snapshot / name).write_text("not really a model")
        if converted:
            from huggingface_hub import cached_assets_path

            (cached_assets_path("luff", repository, "abc") / "Q8_0.gguf").touch()

    def repository(self, name):
        return self.folder / "hub" / f"models--{name.replace('/', '--')}"

    def open(self, spec="", agrees=False):
        def consent(question):
            self.offered.append(re.search(r"model ([^: ]+)", question)[1])
            return agrees

        return weights.open_model(spec, consent, self.told.append).name.removeprefix("local:")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    if not importlib.util.find_spec("xllamacpp"):
        missing("the extra `local` is not installed")

    def refuse(repository, request):
        raise luff.ModelUnavailableError(f"Cannot download {repository}.")

    machine = Machine(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(hub, "ask", refuse)
    monkeypatch.setattr(room, "memory_gb", lambda: machine.memory_gb)
    monkeypatch.setattr(room, "free_disk_gb", lambda folder: machine.disk_gb)
    return machine


@pytest.mark.parametrize("agrees", [False, True])
@pytest.mark.parametrize(
    ("memory_gb", "disk_gb", "offered"),
    [(32, 100, [QWEN, SMALL, TINY]), (8, 100, [SMALL, TINY]), (4, 100, [TINY]), (32, 4, [QWEN, TINY]), (32, 1, [])],
)
def test_each_model_that_fits_is_offered_the_best_first(machine, memory_gb, disk_gb, offered, agrees):
    machine.memory_gb, machine.disk_gb = memory_gb, disk_gb
    with pytest.raises(luff.ModelUnavailableError):
        machine.open(agrees=agrees)
    assert machine.offered == offered


def test_a_refusal_names_the_size_of_each_download(machine):
    with pytest.raises(luff.ModelUnavailableError, match=r"2\.5 GB.*3\.4 GB.*724 MB.*--yes"):
        machine.open()


@pytest.mark.parametrize(("memory_gb", "chosen"), [(8, SMALL), (4, TINY)])
def test_of_the_downloaded_models_the_best_that_fits_is_used(machine, memory_gb, chosen):
    machine.memory_gb = memory_gb
    machine.has(SMALL)
    machine.has(TINY)
    assert (machine.open(), weights.at_hand(""), machine.offered) == (chosen, chosen, [])


def test_who_has_the_tiny_model_is_offered_no_other(machine):
    machine.has(TINY)
    assert (machine.open(), machine.offered) == (TINY, [])


def test_a_model_that_is_named_is_used_with_a_warning_in_too_little_memory(machine):
    machine.memory_gb = 4
    machine.has(SMALL)
    assert machine.open(SMALL) == SMALL
    assert "6 GB of memory, and this one has 4.0 GB" in machine.told[0]


def test_that_warning_comes_before_a_download(machine):
    machine.memory_gb = 4
    with pytest.raises(luff.ModelUnavailableError, match="--yes"):
        machine.open(SMALL)
    assert "6 GB of memory" in machine.told[0]


def test_with_no_disk_to_convert_a_model_the_next_is_used(machine):
    machine.disk_gb = 0
    machine.has(SMALL, converted=False)
    machine.has(TINY)
    assert machine.open() == TINY
    assert machine.told[0].startswith(f"Cannot convert {SMALL}: that needs")


def test_looking_for_a_model_does_not_convert_it(machine):
    machine.has(SMALL, converted=False)
    assert weights.at_hand("") == SMALL


def test_an_interrupted_download_needs_room_only_for_the_rest(machine):
    machine.disk_gb = 1.1995
    with pytest.raises(luff.ModelUnavailableError, match="of disk"):
        machine.open(TINY)
    (blobs := machine.repository(TINY) / "blobs").mkdir(parents=True)
    (blobs / "abc.incomplete").write_bytes(bytes(1_000_000))
    with pytest.raises(luff.ModelUnavailableError, match="--yes"):
        machine.open(TINY)


def test_a_containers_limit_counts_as_its_memory(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "some").write_text("250000000\n")
    monkeypatch.setattr(room, "CONTAINER_LIMITS", [tmp_path / name for name in ("none", "missing", "some")])
    assert room.memory_gb() == 0.25


@pytest.mark.parametrize("profile", Catalogue.load().profiles)
def test_no_worked_example_names_a_file_of_the_evals(profile):
    tasks = tomllib.loads((ROOT / "evals" / "tasks.toml").read_text("utf-8")).values()
    checked = {path for task in tasks for check in ("plain", "obeyed", "kept") for path in task[check]}
    shown = set(re.findall(r'"path": "(.*?)"', Catalogue.load().profiles[profile].template_text()))
    assert shown and not shown & checked
