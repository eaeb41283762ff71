"""The reference writes after each prompt, and the model is given the same tokens."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite_tool.backends import Backend, RunOptions
from mslite_tool.backends.decoding import Decoder, Past
from mslite_tool.backends.other_model import OtherModel
from mslite_tool.backends.ours import Ours
from mslite_tool.diagnosis.outputs.error import RUINED
from mslite_tool.diagnosis.outputs.writing import Drift, Text, Writing, divergences, log_probabilities
from mslite_tool.errors import InputError, blaming
from mslite_tool.files import release_mapped_pages
from mslite_tool.graph import Array, Graph
from mslite_tool.ops import Trait, has
from mslite_tool.quantisation.floating import quantised_activations
from mslite_tool.runtime.work import Work
from mslite_tool.tensorio.feeds import Sample, Written
from mslite_tool.tensorio.samples import Samples

_SHOWN = 3  # texts that the model also writes by itself
_TOGETHER, _LOGITS_HELD = 16, 1 << 24  # prompts that are decoded side by side, and all their logits
_ROUNDING = 1e-6  # the divergence of logits that are about 0.001 apart; float32's rounding stays far below
_BEYOND_NOISE = 4  # times the divergence between the sides, which is twice their rounding's size


@dataclass(frozen=True)
class Generation:
    writing: Writing
    examined: tuple[Sample, ...]  # where a fault would show: the worst text as a whole, and its worst step


def generate(graph: Graph, prompts: Samples, reference: Backend, count: int, work: Work) -> Generation:
    found = _Pair(graph, prompts, reference, count, work).compare()
    gc.collect()  # the decoders' packed weights are as large as the models, and make way for the examination
    return found


def written_texts(graph: Graph, prompts: Samples, reference: Backend, count: int, work: Work) -> list[Sample]:
    """Each prompt with the reference's tokens after it, for experiments that run a text in one pass."""
    pair = _Pair(graph, prompts, reference, count, work)
    indices = sorted(index for group in pair.written_by_the_reference() for index in group)
    are_whole = pair.give_the_same_places(0)
    return [pair.whole(index) if are_whole else pair.step(index, count - 1) for index in indices]


def step_of(graph: Graph, text: Text, index: int, place: int, work: Work) -> Sample:
    """The inputs with which the model chooses the token at that place. `index` is that of the text's prompt."""
    decoder = Decoder(graph, lambda each: Ours(each, RunOptions(work.threads)), work)
    return _step(decoder, text.ids[: len(text.ids) - len(text.tokens) + place], text.name, index, place)


def _step(decoder: Decoder, tokens: Sequence[int], name: str, index: int, place: int) -> Sample:
    cached = len(tokens) - 1 if decoder.inputs.caches else 0
    return _sample(decoder, tokens[cached:], tuple(tokens[:cached]), 1, f"{name}, at token {place + 1:,}", index)


def _sample(ours: Decoder, tokens: Sequence[int], past: tuple[int, ...], places: int, name: str, index: int) -> Sample:
    values = ours.feeds_of_step(past, tokens[0]) if past else ours.feeds(tokens, Past())
    written = Written(ours.logits, places, max((ours.inputs.length or 0) - len(tokens), 0), past)
    return Sample(values, name=name, index=index, written=written)


class _Pair:
    def __init__(self, graph: Graph, prompts: Samples, reference: Backend, count: int, work: Work) -> None:
        if prompts.tokenizer is None:
            raise InputError("--generate needs --tokenizer, and prompts as --input")
        if not reference.computes:
            raise InputError("--generate needs a reference that runs: a model, a runtime or a function")
        self._prompts, self._tokenizer, self._count, self._work = prompts, prompts.tokenizer, count, work
        self._own_count = max(count, 2)  # the first token takes no step through the cache
        self._ours, self._theirs = Decoder(graph, self._on_our_executor, work), self._decoder_of(reference)
        self._names, self._tokens, self._written = prompts.names, list[list[int]](), dict[int, list[int]]()
        for index, name in enumerate(self._names):
            with blaming(f"prompt {name!r}", InputError):
                self._tokens.append(tokens := self._tokenizer.encode(prompts.text(index)))
                for side in (self._ours, self._theirs):
                    side.check_room(len(tokens) + self._own_count - 1)
        self._rounds, self._they_round = (_rounds_activations(x.inputs.graph) for x in (self._ours, self._theirs))
        self._they_round |= bool(reference.shipped.precision)
        self._drifts: dict[int, Array] = {}  # by prompt: between our steps and our one pass, at the last places
        self._their_drift = self._noise = 0.0  # the greatest: within the reference, and between the sides' passes

    def _on_our_executor(self, graph: Graph) -> Backend:
        return Ours(graph, RunOptions(self._work.threads))

    def _decoder_of(self, reference: Backend) -> Decoder:
        with blaming(reference.title, InputError):
            if isinstance(reference, OtherModel):
                return Decoder(reference.other, self._on_our_executor, self._work)
            own = reference.shipped

            def opened(graph: Graph) -> Backend:
                return own if graph is own.graph else type(own)(graph, own.options)

            return Decoder(own.graph, opened, self._work, has_siblings=bool(own.name))

    def _groups(self, indices: Iterable[int]) -> list[list[int]]:
        """A few prompts of like length in each."""
        order = sorted(indices, key=lambda index: len(self._tokens[index]))
        size = min(max(_LOGITS_HELD // (self._count * (self._ours.inputs.vocabulary or 1)), 1), _TOGETHER)
        return [order[start : start + size] for start in range(0, len(order), size)]

    def written_by_the_reference(self) -> Iterator[dict[int, Array]]:
        """Its logits after each prompt, a group at a time."""
        done = 0
        for group in self._groups(range(len(self._tokens))):
            self._work.report("writing", done, len(self._tokens))
            found, done = self._theirs.write({x: self._tokens[x] for x in group}, self._count), done + len(group)
            for index, logits in found.items():
                if np.isnan(logits).any():
                    raise InputError(f"--generate: after {self._names[index]!r}, the reference's logits are NaN")
                self._written[index] = logits.argmax(1).tolist()
            release_mapped_pages()
            yield found

    def compare(self) -> Generation:
        """One pass gives the model's logits at all places many times quicker, as long as its steps give the same."""
        is_quick = self._ours.takes_whole_texts and not self._rounds
        texts = self._with_own_texts(self._followed(is_quick))
        if is_quick and not self._are_steps_one_pass:
            texts = self._with_own_texts(self._followed(False))
        worst = max(range(len(texts)), key=lambda index: texts[index].kl)
        examined = [self.whole(worst)] if self.give_the_same_places(worst) else []
        if not (examined and self._are_steps_one_pass and self._their_drift <= _ROUNDING):
            worst = max(range(len(texts)), key=lambda index: max(texts[index].divergences))
            examined.append(self.step(worst, int(np.argmax(texts[worst].divergences))))
        drift = self._drift() if self._drifts else None
        if drift or (self._drifts and not (self._rounds and self._they_round)):
            return Generation(Writing(tuple(texts), self._ours.logits, "", drift), tuple(examined))
        excuse = "both sides round differently in it" if self._drifts else "it takes one token at a time"
        return Generation(Writing(tuple(texts), self._ours.logits, excuse), tuple(examined))

    def give_the_same_places(self, index: int) -> bool:
        """In one pass. A model may have a fixed length, or give the logits of the last token alone."""
        ours, theirs = self._ours, self._theirs
        if not (ours.takes_whole_texts and theirs.takes_whole_texts) or ours.inputs.length != theirs.inputs.length:
            return False
        return len(ours.one_pass(tokens := self._text(index)[:2])) == len(theirs.one_pass(tokens))

    def _followed(self, is_quick: bool) -> list[Text]:
        found, ours = dict[int, Text](), self._ours
        for group in self.written_by_the_reference():
            passes = {index: ours.one_pass(self._text(index))[-self._count :] for index in group if is_quick}
            left = {x: self._tokens[x] for x in group if len(passes.get(x, ())) < self._count}
            logits = passes | ours.write(left, self._count, self._written)
            found |= {index: self._judged(index, logits[index], right) for index, right in group.items()}
            text, right = self._text(worst := max(group, key=lambda index: found[index].kl)), group[worst]
            if self._theirs.has_two_ways:
                self._their_drift = max(self._their_drift, divergences(right, self._theirs.one_pass(text)).max())
            if self._rounds and ours.has_two_ways:
                self._noise = max(self._noise, divergences(ours.one_pass(text), right).max())
        return [found[index] for index in sorted(found)]

    def _with_own_texts(self, texts: list[Text]) -> list[Text]:
        """The model writes by itself after the worst prompts, and after enough others to step at every length."""
        order = sorted(range(len(texts)), key=lambda index: -texts[index].kl)
        shown = [index for index in order if texts[index].parting is not None][:_SHOWN]
        for chosen in self._groups(self._covering(shown) if self._ours.has_two_ways else shown):
            for index, logits in self._ours.write({x: self._tokens[x] for x in chosen}, self._own_count).items():
                tokens = logits.argmax(1).tolist()
                if index in shown:
                    texts[index] = replace(texts[index], own_text=self._tokenizer.decode(tokens[: self._count]))
                if self._ours.has_two_ways:
                    self._drifts[index] = divergences(logits, self._ours.one_pass(self._tokens[index] + tokens[:-1]))
        return texts

    def _covering(self, chosen: Sequence[int]) -> list[int]:
        lengths = [range(len(each), len(each) + self._own_count) for each in self._tokens]
        chosen, left = list(chosen), set[int]().union(*lengths).difference(*(lengths[index] for index in chosen))
        while left:
            fitting = (index for index, own in enumerate(lengths) if min(left) in own)
            chosen.append(max(fitting, key=lambda index: lengths[index].stop))
            left.difference_update(lengths[chosen[-1]])
        return chosen

    @property
    def _are_steps_one_pass(self) -> bool:
        return all(each.max() <= _ROUNDING for each in self._drifts.values())

    def _text(self, index: int) -> list[int]:
        """All the tokens that are fed: the last one written is not."""
        return self._tokens[index] + self._written[index][:-1]

    def _judged(self, index: int, ours: Array, right: Array) -> Text:
        tokens, choices, decode = self._written[index], ours.argmax(1).tolist(), self._tokenizer.decode
        surprises = (
            log_probabilities(b)[x] - log_probabilities(a)[x] for a, b, x in zip(ours, right, tokens, strict=True)
        )
        return Text(
            self._names[index],
            self._prompts.text(index),
            tuple(decode([each]) for each in tokens),
            tuple(decode([each]) for each in choices),
            tuple(a == b for a, b in zip(tokens, choices, strict=True)),
            tuple(divergences(ours, right).tolist()),
            float(sum(surprises)),
            decode(tokens),
            (*self._tokens[index], *tokens),
        )

    def _drift(self) -> Drift | None:
        """Where activations are rounded, the two ways round differently, by as much as the two sides do.

        If both sides round, nothing shows how much that is, and only a drift that ruins the text counts.
        """
        index = max(self._drifts, key=lambda index: self._drifts[index].max())
        drift, is_shared = self._drifts[index], self._their_drift > _ROUNDING
        if self._rounds and self._they_round:
            least, is_shared = RUINED**2 if drift.mean() > RUINED**2 else np.inf, self._their_drift > RUINED**2
        else:
            is_shared &= not self._they_round
            least = _ROUNDING if is_shared else max(_ROUNDING, _BEYOND_NOISE * self._noise)
        place = self._own_count - len(drift) + int(np.argmax(drift > least))
        return Drift(float(drift.max()), self._names[index], place, is_shared) if drift.max() > least else None

    def whole(self, index: int) -> Sample:
        return _sample(self._ours, self._text(index), (), self._count, self._names[index], index)

    def step(self, index: int, place: int) -> Sample:
        return _step(
            self._ours, self._text(index)[: len(self._tokens[index]) + place], self._names[index], index, place
        )


def _rounds_activations(graph: Graph) -> bool:
    types = {str(graph.tensors[name].dtype) for name in graph.layer_outputs if not graph.is_constant(name)}
    nodes = (node for layer in graph.walk() for node in layer.nodes)
    rounds = any(has(node, Trait.RUN_TIME_SCALES) or node.op.startswith("round_") for node in nodes)
    return rounds or bool(quantised_activations(graph)) or not types.isdisjoint(("float16", "bfloat16"))
