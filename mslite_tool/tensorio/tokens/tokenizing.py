"""Texts to a model's inputs and back, by a tokenizer.json of the `tokenizers` package."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mslite_tool.errors import InputError, blaming
from mslite_tool.extras import import_extra
from mslite_tool.files import read_text
from mslite_tool.graph import Graph, Value
from mslite_tool.tensorio.tokens.inputs import TextInputs
from mslite_tool.tensorio.tokens.roles import Role
from mslite_tool.text import plural, some

_TEXT_FIELDS = ("text", "prompt", "sentence")
_PADDING_TOKENS = ("[PAD]", "<pad>")


class Tokenizer:
    def __init__(self, path: Path, graph: Graph) -> None:
        self.path, self.inputs = path / "tokenizer.json" if path.is_dir() else path, TextInputs.of(graph)
        package = import_extra("tokenizers", "tokenizers")
        with blaming(str(self.path), InputError):
            text = read_text(self.path)
            try:
                settings = json.loads(text)
                own = package.Tokenizer.from_str(json.dumps(settings | {"padding": None, "truncation": None}))
                self._own = own.compile() if hasattr(own, "compile") else own  # from version 1.0 on
            except Exception as error:  # the package raises no narrower class
                raise InputError(f"it is not a tokenizer.json: {error}") from error
        named = (found for each in _PADDING_TOKENS if (found := self._own.token_to_id(each)) is not None)
        self._padding: int = (settings.get("padding") or {}).get("pad_id", next(named, 0))

    def encode(self, text: str) -> list[int]:
        if not (tokens := list(map(int, self._own.encode(text).ids))):
            raise InputError("it has no tokens")
        return tokens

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
        return re.sub(r"\r\n?", "\n", read_text(path)).removesuffix("\n")


def read_prompts(path: Path) -> dict[str, str]:
    """One on each line that is not blank, or in each row of a table, by a name that has its number."""
    text, suffix = read_prompt(path), path.suffix.lower()
    with blaming(str(path), InputError):
        rows: list[Any] = text.split("\n")
        if suffix in (".csv", ".tsv"):
            rows = _records(text)
        elif suffix in (".json", ".jsonl"):
            rows = json.loads(text) if suffix == ".json" else [json.loads(line) for line in rows if line.strip()]
        texts = [
            each if isinstance(each, str) else _text_of(each) for each in (rows if isinstance(rows, list) else [rows])
        ]
        if not (found := {f"{path.name}:{number}": each for number, each in enumerate(texts, 1) if each.strip()}):
            raise InputError("it has no text")
    return found


def _records(table: str) -> list[dict[str, str]]:
    delimiter = max(",;\t", key=table.partition("\n")[0].count)
    try:
        found = csv.DictReader(io.StringIO(table), delimiter=delimiter, skipinitialspace=True)
        return [row for row in found if any(row.values())]
    except csv.Error as error:
        raise InputError(str(error)) from None


def _text_of(record: Any) -> str:
    fields = {str(key).strip().lower(): each for key, each in record.items()} if isinstance(record, dict) else {}
    if not isinstance(text := next((fields[key] for key in _TEXT_FIELDS if key in fields), None), str):
        raise InputError(f"each row needs a text under one of the headings {some(_TEXT_FIELDS)}")
    return text
