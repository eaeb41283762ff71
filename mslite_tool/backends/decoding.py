"""Run a language model token by token through its cache, or over a whole text at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mslite_tool.backends.base import Backend
from mslite_tool.errors import InputError
from mslite_tool.graph import Array, Graph, Value, is_float
from mslite_tool.importers import read_model
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.fitting import suits
from mslite_tool.tensorio.python_values import public_inputs, public_outputs
from mslite_tool.tensorio.tokens.inputs import TextInputs
from mslite_tool.text import by_value, format_shape, plural, some


@dataclass(frozen=True)
class Past:
    """The tokens that a model has seen, and its caches by the names that its signatures share."""

    tokens: tuple[int, ...] = ()
    cache: Mapping[str, Value] = field(default_factory=dict)


class Decoder:
    """A model without a cache gets the whole text again at each step."""

    def __init__(self, graph: Graph, opener: Callable[[Graph], Backend], work: Work, has_siblings: bool = True) -> None:
        """`opener` gives what runs the graph, and if it `has_siblings` also the other signatures of its file."""
        self.inputs, self._opener, self._work, self._has_siblings = TextInputs.of(graph), opener, work, has_siblings
        self._backend, self._keys = opener(graph), {name: key for key, name in public_inputs(graph).items()}
        if unknown := [name for name in graph.inputs if name not in self.inputs.roles]:
            raise InputError(
                f"--generate: input {some(unknown, 3)} is none of tokens, a mask, positions and a cache, "
                "so there is no value for it. Only models that are a decoder alone can be made to write"
            )

    @cached_property
    def logits(self) -> str:
        if (found := logits_of(self.inputs)) is None:
            raise InputError("--generate: no output has a score for each token of the vocabulary")
        return found

    @property
    def takes_whole_texts(self) -> bool:
        return self.inputs.length is None or not self.inputs.caches

    def check_room(self, count: int) -> None:
        if self.inputs.caches and (self.inputs.length or 1) > 1:
            raise InputError(f"--generate: the model takes {self.inputs.length:,} tokens at once, and never one")
        if (room := self.inputs.room) and count > room:
            raise InputError(f"with those to generate it has {plural(count, 'token')}, and the model holds {room:,}")

    def write(
        self, prompts: Mapping[int, Sequence[int]], count: int, forced: Mapping[int, Sequence[int]] | None = None
    ) -> dict[int, Array]:
        """The logits at `count` places after each prompt. It goes on with its best token, or with the `forced` one.

        All texts of one length take their step together, since each length of the cache must be planned for.
        """
        rows, pasts = {key: list[Array]() for key in prompts}, dict[int, Past]()
        for _, key, place in sorted((len(x) + at, key, at) for key, x in prompts.items() for at in range(count)):
            if place:
                token = forced[key][place - 1] if forced else int(rows[key][-1].argmax())
                row, pasts[key] = self._step([token], pasts[key])
            else:
                row, pasts[key] = self._read(prompts[key])
            rows[key].append(row)
        return {key: np.array(rows.pop(key)) for key in prompts}

    @property
    def has_two_ways(self) -> bool:
        """Whether it can read a text at once as well as step by step."""
        return self.takes_whole_texts or bool(self._prefill)

    def one_pass(self, tokens: Sequence[int]) -> Array:
        """The logits of the last tokens, as many as it gives."""
        return self._run(tokens, Past())[0] if self.takes_whole_texts else self._read(tokens)[0][None]

    def feeds_of_step(self, history: Sequence[int], token: int) -> dict[str, Value]:
        return self.feeds([token], self._read(history)[1] if history else Past())

    def feeds(self, tokens: Sequence[int], past: Past) -> dict[str, Value]:
        if not self.inputs.caches:
            return self.inputs.feeds([*past.tokens, *tokens])
        cache = {name: past.cache[self._keys[name]] for name in self.inputs.caches} if past.cache else None
        return self.inputs.feeds(tokens, len(past.tokens), cache)

    def _read(self, tokens: Sequence[int]) -> tuple[Array, Past]:
        """As an application reads a prompt: at once if the model can, and else through its prefill signature."""
        if self.takes_whole_texts:
            return self._step(tokens, Past())
        past, room = Past(), self.inputs.room or np.inf
        while (prefill := self._prefill) and (left := tokens[len(past.tokens) : -1]):
            if len(past.tokens) + (length := prefill.inputs.length or len(left)) > room:
                break  # its padding too is written to the cache
            past = prefill._advanced(left[:length], past)[1]
        for token in tokens[len(past.tokens) :]:
            row, past = self._step([token], past)
        return row, past

    def _step(self, tokens: Sequence[int], past: Past) -> tuple[Array, Past]:
        rows, past = self._run(tokens, past)
        return rows[-1].copy(), past

    def _run(self, tokens: Sequence[int], past: Past) -> tuple[Array, Past]:
        outputs, after = self._advanced(tokens, past)
        logits = self.inputs.graph.tensors[self.logits].real(np.asarray(outputs[self.logits]))
        rows = np.atleast_2d(logits[0] if logits.ndim > 2 else logits)
        return rows[: len(tokens if self.inputs.caches else after.tokens)], after

    def _advanced(self, tokens: Sequence[int], past: Past) -> tuple[Mapping[str, Value], Past]:
        self._work.check()
        graph = self.inputs.graph
        outputs = _by_output(graph, self._backend.show(self.feeds(tokens, past), None, self._work), self._backend.title)
        for name, output in self.inputs.caches.items():
            if not suits(shape := np.asarray(outputs[output]).shape, wanted := graph.tensors[name].shape or ()):
                raise InputError(
                    f"--generate: output {output!r} has the shape {format_shape(shape)}, "
                    f"and cannot be the next value of {name!r}, which has {format_shape(wanted)}"
                )
            if past.cache and math.prod(shape) < np.asarray(past.cache[self._keys[name]]).size:
                raise InputError(f"--generate: output {output!r} must hold the whole cache, and not only what is new")
        cache = {self._keys[name]: np.array(outputs[output], order="C") for name, output in self.inputs.caches.items()}
        return outputs, Past((*past.tokens, *tokens), cache)

    @cached_property
    def _prefill(self) -> Decoder | None:
        """The first signature that takes several tokens, and has the same caches."""
        own = {self._keys[name] for name in self.inputs.caches}
        for graph in _siblings(self.inputs.graph) if self._has_siblings else ():
            inputs = TextInputs.guessed(graph, is_text=True)
            keys = {key for key, name in public_inputs(graph).items() if inputs and name in inputs.caches}
            if inputs and inputs.length != 1 and keys == own:
                return Decoder(graph, self._opener, self._work, has_siblings=False)
        return None


def logits_of(inputs: TextInputs) -> str | None:
    """The real output whose last axis is the longest. A hidden state is far shorter than the vocabulary."""
    graph = inputs.graph
    tensors = (graph.tensors[name] for name in graph.outputs if name not in inputs.caches.values())
    reals = [each for each in tensors if each.quant or each.dtype is None or is_float(each.dtype)]
    widths = {each.name: (each.shape or ("?",))[-1] for each in reals}
    fitting = {name: x for name, x in widths.items() if isinstance(x, str) or 2 * x > max(inputs.vocabulary, 2)}
    return max(fitting, key=lambda name: 0 if isinstance(x := fitting[name], str) else x, default=None)


def for_decoding(graph: Graph) -> Graph:
    """The signature of its file that gives the logits for one token; itself if there is no other."""

    def decodes(each: Graph) -> bool:
        inputs = TextInputs.guessed(each, is_text=True)
        return bool(inputs and logits_of(inputs) and inputs.length in (None, 1))

    return graph if decodes(graph) else next(filter(decodes, _siblings(graph)), graph)


def _siblings(graph: Graph) -> Iterator[Graph]:
    names = sorted((each.name for each in graph.signatures if each is not graph.signature), key=by_value)
    return (read_model(graph.path, name) for name in names if graph.path)


def _by_output(graph: Graph, results: Mapping[str, Value], title: str) -> Mapping[str, Value]:
    """The user's code may have its own names for the outputs, and then gives them in order."""
    public = public_outputs(graph)
    if results.keys() >= {*graph.outputs}:
        return results
    if results.keys() >= public.keys():
        return {name: results[key] for key, name in public.items()}
    if len(results) != len(public):
        raise InputError(f"--generate: {title} must give the model's outputs, {some(public, 3)}, by name or in order")
    return dict(zip(public.values(), results.values(), strict=True))
