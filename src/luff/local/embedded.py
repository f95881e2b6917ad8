"""The classifier that needs no server: MiniLM's embeddings of labelled examples, and a kernel regression over them.

The constants were chosen by leaving out each shipped example in turn. `benchmarks/router.py` has requests that were
written apart from them.
"""

import contextlib
import hashlib
import importlib.util
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from luff.core.text import one_line
from luff.disk import replace_file
from luff.errors import ModelUnavailableError, UsageError
from luff.extras import how_to_add
from luff.local import hub
from luff.settings import labelled
from luff.settings.home import luff_home
from luff.settings.labelled import Row
from luff.system import private_folder

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

REPOSITORY, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
FILES = {
    "onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}

MAX_EXAMPLES = 3000
TOKENS, UNKNOWN_TOKEN = 128, 100  # as its tokenizer has them
SHARPNESS, RIDGE = 0.5, 0.3
FAST_BELOW, STRONG_ABOVE = -0.25, 0.15
UNREADABLE = 0.3  # the share of a text's tokens that MiniLM may lack

_TARGETS = {"fast": -1.0, "unsure": 0.0, "strong": 1.0}


def folder() -> Path:
    return luff_home() / "local" / "classifier"


def is_downloaded() -> bool:
    return all((folder() / Path(name).name).exists() for name in FILES)


def download(consent: Callable[[str], bool]) -> None:
    if not all(map(importlib.util.find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise ModelUnavailableError(f"The embedded classifier is not installed. Add it with: {how_to_add('local')}")
    if is_downloaded():
        return
    if not consent(f"Download the embedded classifier, {REPOSITORY} (24 MB)?"):
        raise ModelUnavailableError("The embedded classifier has to be downloaded first. Run: luff local setup")
    for name, sha256 in FILES.items():
        content = hub.download(REPOSITORY, name, revision=REVISION, sha256=sha256).read_bytes()
        replace_file(private_folder(folder()) / Path(name).name, content)


def own_examples(setting: str | None) -> list[Row]:
    """Those of `routing.examples`. A relative path starts at the Luff folder."""
    if not setting:
        return []
    try:
        rows = labelled.read(path := luff_home() / Path(setting).expanduser())
    except (UsageError, RuntimeError, ValueError) as error:
        raise UsageError(f"routing.examples: {error}") from None
    if unlabelled := [number for number, row in rows.items() if not row.tier]:
        raise UsageError(f'routing.examples: {path}, line {unlabelled[0]} has no "tier": fast, strong or unsure.')
    if len(rows) > MAX_EXAMPLES:
        raise UsageError(f"routing.examples: {path} has {len(rows):,} examples, and the limit is {MAX_EXAMPLES:,}.")
    return list(rows.values())


class Embedded:
    """Making one takes most of a second, so it is done in a thread."""

    def __init__(self, own: Sequence[Row] = ()) -> None:
        import numpy as np
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            folder() / "model_quantized.onnx", options, ["CPUExecutionProvider"]
        )
        self._tokenizer = Tokenizer.from_file(str(folder() / "tokenizer.json")).compile()
        shipped = labelled.read(Path(__file__).with_name("examples.jsonl")).values()
        self._own = {_plain(row.text): row for row in own}
        self.examples = list(({_plain(row.text): row for row in shipped} | self._own).values())
        self.vectors = self._embedded_examples()
        self.targets = np.array([_TARGETS[row.tier or "unsure"] for row in self.examples])
        kernel = np.exp(SHARPNESS * (self.vectors @ self.vectors.T - 1))
        self._weights = np.linalg.solve(kernel + RIDGE * np.eye(len(kernel)), self.targets)

    def classify(self, text: str) -> tuple[bool | None, float, str]:
        """Whether the request is hard, or None; how hard, from 0 to 1; and why."""
        import numpy as np

        if own := self._own.get(_plain(text)):
            target = _TARGETS[own.tier or "unsure"]
            return (target > 0 if target else None), (target + 1) / 2, "it is one of your examples"
        tokens = self._tokens(text)
        if tokens.count(UNKNOWN_TOKEN) > len(tokens) * UNREADABLE:
            return None, 0.5, "it cannot read much of this script"
        similarities = self.vectors @ self._embed(text)
        value = float(np.exp(SHARPNESS * (similarities - 1)) @ self._weights)
        score = round(min(max((value + 1) / 2, 0.0), 1.0), 3)
        hard = True if value > STRONG_ABOVE else False if value < FAST_BELOW else None
        if self.examples[int(similarities.argmax())].tier == "unsure":  # as "go ahead", which could mean anything
            hard = None
        if hard is False and (len(tokens) >= TOKENS or len(text) > TOKENS * 16):
            return None, score, "it starts like an easy request, but is too long to read whole"
        tier = {True: "strong", False: "fast", None: None}[hard]
        nearest = [row for row in map(self.examples.__getitem__, np.argsort(-similarities)) if tier in (None, row.tier)]
        named = " and ".join(f"“{one_line(row.text, 50)}”{'' if tier else f' ({row.tier})'}" for row in nearest[:2])
        return hard, score, f"like {named}" if tier else f"unsure: the nearest examples are {named}"

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text[: TOKENS * 16], padding=None).ids)

    def _embed(self, text: str) -> "NDArray[np.float32]":
        """One text at a time: the model is quantised for each batch, so a text's neighbours would change it."""
        import numpy as np

        ids = np.array([self._tokens(text)], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return (mean / np.linalg.norm(mean)).astype(np.float32)

    def _embedded_examples(self) -> "NDArray[np.float32]":
        """They are kept on disk by their texts' digests, so that only new ones are worked out."""
        import numpy as np

        path, known = folder() / "examples.npz", {}
        keys = [hashlib.sha256(row.text.encode()).hexdigest()[:16] for row in self.examples]
        with contextlib.suppress(FileNotFoundError), np.load(path) as stored:
            known = dict(zip(stored["keys"], stored["vectors"], strict=True))
        pairs = zip(keys, self.examples, strict=True)
        vectors = np.array([known[key] if key in known else self._embed(row.text) for key, row in pairs])
        if not known.keys() >= set(keys):
            np.savez(content := io.BytesIO(), keys=keys, vectors=vectors)
            replace_file(path, content.getvalue())
        return vectors


def _plain(text: str) -> str:
    return " ".join(text[:10_000].casefold().split())
