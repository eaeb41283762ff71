"""Texts to a model's inputs and back, by a tokenizer.json of the `tokenizers` package."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mslite_tool.errors import InputError, blaming
from mslite_tool.extras import import_extra
from mslite_tool.files import read_text
from mslite_tool.graph import Graph, Value
from mslite_tool.tensorio.tokens.inputs import TextInputs
from mslite_tool.tensorio.tokens.roles import Role
from mslite_tool.text import plural

_PADDING_TOKENS = ("[PAD]", "<pad>")


class Tokenizer:
    def __init__(self, path: Path, graph: Graph) -> None:
        self.path, self.inputs = path / "tokenizer.json" if path.is_dir() else path, TextInputs.of(graph)
        package = import_extra("tokenizers", "tokenizers")
        with blaming(str(self.path), InputError):
            content = self.path.read_bytes()
            try:
                self._own = package.Tokenizer.from_buffer(content)
            except Exception as error:  # the package raises no narrower class
                raise InputError(f"it is not a tokenizer.json: {error}") from error
        named = (found for each in _PADDING_TOKENS if (found := self._own.token_to_id(each)) is not None)
        self._padding: int = (self._own.padding or {}).get("pad_id", next(named, 0))
        self._own.no_padding()
        self._own.no_truncation()

    def encode(self, text: str) -> list[int]:
        if not (tokens := self._own.encode(text).ids):
            raise InputError("it has no tokens")
        return list(tokens)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._own.decode(list(tokens), skip_special_tokens=False))

    def feeds(self, text: str) -> dict[str, Value]:
        """The tokens and their mask. A decoder that takes few tokens at once gets the first few."""
        tokens, length = self.encode(text), self.inputs.length
        if length and len(tokens) > length and not self.inputs.caches:
            raise InputError(f"it has {plural(len(tokens), 'token')}, and the model takes {length:,}; shorten it")
        feeds = self.inputs.feeds(tokens[:length], padding=self._padding)
        wanted = (Role.TOKENS, Role.MASK) if length and len(tokens) < length else (Role.TOKENS,)
        return {name: each for name, each in feeds.items() if self.inputs.roles[name] in wanted}


def read_prompt(path: Path) -> str:
    """All of a file, but for the line break that an editor ends it with."""
    with blaming(str(path), InputError):
        return read_text(path).replace("\r\n", "\n").removesuffix("\n")


def read_prompts(path: Path) -> dict[str, str]:
    """One on each line that is not blank, by a name that has the line's number."""
    lines = enumerate(read_prompt(path).split("\n"), 1)
    if not (found := {f"{path.name}:{number}": line for number, line in lines if line.strip()}):
        raise InputError(f"{path}: it has no text")
    return found
