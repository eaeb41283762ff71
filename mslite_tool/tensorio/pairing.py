"""Which part of the stored results is which sample's: by names wherever they have any, and else by order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mslite_tool.errors import InputError, blaming
from mslite_tool.files import read_text
from mslite_tool.graph import Graph
from mslite_tool.tensorio import sample_names as naming
from mslite_tool.tensorio.archive import Archive, Part, check_one_version
from mslite_tool.tensorio.picture_files import IMAGE_SUFFIXES
from mslite_tool.tensorio.reading import TENSOR_SUFFIXES, TEXT_SUFFIXES, listing, tensor_files
from mslite_tool.tensorio.sample_names import Matches, Words
from mslite_tool.tensorio.samples import Naming, Samples
from mslite_tool.tensorio.sound import SOUND_SUFFIXES
from mslite_tool.tensorio.tensor_set import Entry
from mslite_tool.text import by_value, plural, some

ONLY = "output"  # stands for the name of a sample's only tensor, which differs from one sample to the next


class Pairing(NamedTuple):
    read: Callable[[int], Mapping[str, Entry]] | None  # the result at a place; None if the archive is one whole
    orders: tuple[Sequence[int], ...]  # each sample's place; where two orders are possible, by value and by spelling
    paths: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    is_numbered: bool = (
        False  # the results have the samples' numbers, so the first order holds unless the values deny it
    )


class _Named(NamedTuple):
    parts: list[Part]
    matches: Matches

    @property
    def covered(self) -> int:
        return sum(map(bool, self.matches))


class Pairer:
    """`stacked` tells for how many samples the archive's tensors have a row, if they are such stacks."""

    def __init__(self, graph: Graph, archive: Archive, samples: Samples, stacked: Callable[[], int | None]) -> None:
        self._graph, self._archive, self._samples, self._stacked = graph, archive, samples, stacked
        self._names: Sequence[str] = samples.batch or samples.names
        self._has_names = bool(samples.batch) or samples.naming is not Naming.NONE
        self._title, self._count = archive.title, len(self._names)

    def pair(self) -> Pairing:
        """The names of files and folders come first, since those cost no reading."""
        if len(self._samples) == 1:
            return self._of_one()
        levels, named = self._best(self._archive.levels())
        ordered = [parts for parts in map(_without_prose, levels) if parts and self._give_order(parts)]
        fitting = next((parts for parts in ordered if len(parts) == self._count), None)
        if named.covered:
            return self._whole() if self._are_stacks(named.parts) else self._by_name(named)
        if fitting and not self._are_stacks(fitting):
            return self._in_order(fitting)
        has_parts = bool(levels) and len(levels[0]) > 1
        if (self._archive.readable.entries or not (ordered or has_parts)) and (found := self._within_files()):
            return found
        if has_parts and self._has_names and not ordered and not (self._archive.readable.entries and self._stacked()):
            return self._by_name(self._matched(levels[0]))
        raise self._miscount(len(ordered[0]) if ordered else self._stacked())

    def _within_files(self) -> Pairing | None:
        """Rows, columns or keys, or else plain stacks."""
        tables, named = self._best(self._archive.rows(self._graph))
        if named.covered or (named := self._by_columns()).covered:
            return self._by_name(named)
        if tables := [rows for rows in tables if len({each.name for each in rows}) > len(rows) // 2]:
            if ordered := next(filter(self._give_order, tables), None):
                return self._in_order(ordered)
            return self._by_name(self._matched(tables[0]))
        named = self._matched(keys := self._keys())
        if (rows := self._stacked()) == self._count and (named.covered < self._count or self._are_stacks(keys)):
            return self._whole()
        if named.covered or (keys and not rows and not self._give_order(keys)):
            return self._by_name(named)
        return self._in_order(keys) if keys and not rows else None

    def _of_one(self) -> Pairing:
        """Its result is picked only from what is plainly a set of samples' results, and no dump of layers."""
        for parts in self._sets_for_one():
            named = self._matched(parts)
            if self._samples.batch and named.covered:
                return self._batched(self._by_name(named))
            has_others = self._has_names and len(named.matches[0]) < len(parts)
            if has_others and not self._samples.batch and self._are_of_its_kind(parts):
                return self._by_name(named)
        return self._whole()

    def _sets_for_one(self) -> Iterator[list[Part]]:
        yield from self._archive.levels()
        folders = [each.name for each in next(self._archive.levels(), []) if each.path and each.path.is_dir()]
        if len(folders) > 1 and not self._archive.readable.files:
            raise InputError(f"{self._title}: {some(folders)} could each be the result of the only sample; give one")
        self._archive.start_loading()
        if self._samples.batch or any(each.keys for each in self._archive.tensors.entries.values()):
            yield from self._archive.rows(self._graph)
        yield self._keys()

    def _are_of_its_kind(self, parts: list[Part]) -> bool:
        (sample,), names = self._names, [each.name for each in parts]
        if any(naming.stem(name) in self._graph.tensors for name in names):
            return False
        own = set(naming.suffixes(sample)[-1:])
        if own and all(own <= {*naming.suffixes(each.name)[: -1 if each.path else None]} for each in parts):
            return True
        return _is_distinct(sample) and all(
            f" {naming.pattern(sample)} " in f" {naming.pattern(name)} " for name in names
        )

    def _best(self, candidates: Iterable[list[Part]]) -> tuple[list[list[Part]], _Named]:
        """Those that were looked at, and the first that names the most samples."""
        seen, best = [], _Named([], [])
        for parts in candidates:
            seen.append(parts)
            if (best := max(best, self._matched(parts), key=lambda each: each.covered)).covered == self._count:
                break
        return seen, best

    def _matched(self, parts: list[Part]) -> _Named:
        samples, names = self._names, [each.name for each in parts]
        nothing = _Named(parts, [{} for _ in samples])
        if not self._has_names or not parts:
            return nothing
        found = _Named(parts, naming.named_after(samples, names))
        if found.covered == self._count:
            return found
        if naming.count_up(names) and not naming.are_alike(samples, names):
            # A loop has numbered them. That `out_3` has the number of the sample `3` is chance, unless all do.
            is_chance = len(names) == self._count and naming.pattern(names[0]) != "#" and naming.are_numbered(samples)
            return nothing if is_chance and naming.pattern(samples[0]) == "#" else found
        return found if found.covered else _Named(parts, naming.sharing_cores(samples, names))

    def _by_columns(self) -> _Named:
        """Headings such as `cat` and `p_3` are classes, whatever the samples are called."""
        parts = self._archive.columns()
        may_name = all(naming.suffixes(each.name) for each in parts) or all(map(_is_distinct, self._names))
        names = [each.name for each in parts]
        return _Named(parts, naming.named_after(self._names, names) if may_name and self._has_names and parts else [])

    def _keys(self) -> list[Part]:
        """Without lone figures, such as a time beside each result."""
        parts = self._archive.keys()
        shapes = (self._graph.tensors[name].shape for name in self._graph.outputs)
        is_text = any(each.is_loose for each in self._archive.tensors.entries.values())
        if not is_text or any(shape is None or all(n == 1 or isinstance(n, str) for n in shape) for shape in shapes):
            return parts
        loaded = self._archive.loaded
        return [each for each in parts if each.name not in loaded or loaded.shape(each.name)]

    def _are_stacks(self, parts: list[Part]) -> bool:
        """Two outputs of two samples may be kept either way, and a tensor may be called as a sample is."""
        graph = self._graph
        if len(parts) > len(graph.outputs) and not any(naming.stem(each.name) in graph.tensors for each in parts):
            return False
        with suppress(InputError):  # as when only some of the first sample's tensors have as many rows
            return not any(each.path and each.path.is_dir() for each in parts) and self._stacked() == self._count
        return False

    def _give_order(self, parts: list[Part]) -> bool:
        names = [each.name for each in parts]
        if not self._has_names:
            return len(parts) > 1 and not any(naming.stem(name) in self._graph.outputs for name in names)
        are_inputs = not parts[0].path and {*naming.suffixes(names[0])} & {*IMAGE_SUFFIXES, *SOUND_SUFFIXES}
        return naming.are_numbered(names) and not (are_inputs or naming.are_alike(self._names, names))

    def _by_name(self, named: _Named) -> Pairing:
        parts, matches = named
        if lacking := [name for name, each in zip(self._names, matches, strict=True) if not each]:
            had = "" if named.covered else f"; it has {some((each.name for each in parts), 3)}"
            raise InputError(
                f"{self._title} has no result for {some(lacking)}, "
                f"and so covers {named.covered:,} of the {plural(self._count, 'sample')}{had}"
            )
        used = {at for each in matches for at in each}
        others = [each.name for at, each in enumerate(parts) if at not in used]
        note = f"{self._title}: paired with the samples by name"
        note += f", and skipped {some(others, 3)}, for which no sample was given" if others else ""
        paths = tuple(path for at in sorted(used) if (path := parts[at].path))
        return Pairing(partial(self._joined, named), (range(self._count),), paths, (note,))

    def _joined(self, named: _Named, index: int) -> Mapping[str, Entry]:
        """Several parts of one sample must be different outputs, and not two versions of one."""
        found = [
            (self._name_of(name, entry, added if len(entries) == 1 else None, index), entry)
            for at, added in named.matches[index].items()
            for entries in [named.parts[at].read()]
            for name, entry in entries.items()
        ]
        names, graph = [name for name, _ in found], self._graph
        if len(named.matches[index]) > 1:
            unknown = sum(name not in graph.tensors for name in names)
            if len(set(names)) < len(names) or unknown > len({*graph.outputs} - {*names}):
                rivals = some(named.parts[at].name for at in named.matches[index])
                raise InputError(
                    f"{self._title}: {rivals} could each be the result of {self._names[index]!r}; keep one"
                )
        is_alone = len(found) == 1 and not found[0][1].named and names[0] not in graph.outputs
        return {ONLY: found[0][1]} if is_alone else dict(found)

    def _name_of(self, name: str, entry: Entry, added: Words | None, index: int) -> str:
        """A bare tensor is called by what its name adds to the sample's, as in `img3_boxes`."""
        if added is None and name.startswith(own := f"{naming.stem(self._names[index])}_"):  # within its folder
            added = naming.words(name.removeprefix(own))
        if entry.named or added is None or (name in self._graph.outputs and not added):
            return self._graph.output_aliases.get(name, name)
        runs = (added[a:b] for a in range(len(added)) for b in range(len(added), a, -1))
        return next((self._outputs[run] for run in runs if run in self._outputs), "_".join(added) or ONLY)

    @cached_property
    def _outputs(self) -> dict[Words, str]:
        names = {name: name for name in self._graph.outputs} | dict(self._graph.output_aliases)
        return {naming.words(alias): name for alias, name in names.items()}

    def _batched(self, pairing: Pairing) -> Pairing:
        """The results of a table's rows, as the one result of the table."""
        assert pairing.read
        rows = list(map(pairing.read, range(self._count)))
        if odd := [name for name, row in zip(self._names, rows, strict=True) if row.keys() != rows[0].keys()]:
            raise InputError(f"{self._title} has other tensors for {some(odd)} than for {self._names[0]!r}")
        with blaming(self._title, InputError):
            whole = {name: x.holding(np.stack([row[name].load() for row in rows])) for name, x in rows[0].items()}
        return pairing._replace(read=lambda _: whole, orders=((0,),))

    def _in_order(self, parts: list[Part]) -> Pairing:
        if len(parts) != self._count:
            raise self._miscount(len(parts))
        names = [each.name for each in parts]
        paths = tuple(each.path for each in parts if each.path)
        listed = list(range(len(parts)))
        numbered = sorted(listed, key=lambda at: by_value(names[at]))
        if self._samples.naming is Naming.FILES:
            places = numbered if naming.count_up(names) else listed
            orders = [[places[at] for at in order] for order in self._orders_of_samples()]
        elif naming.are_numbered(names):  # the samples follow the results' numbers, or the way that they were listed
            orders = [numbered, naming.spelled_order(names) if paths else listed]
        else:
            orders = [listed, naming.spelled_order(names) if paths else listed]
        return Pairing(
            lambda at: _bare(parts[at].read()),
            tuple(orders),
            paths,
            (f"{self._title}: paired with the samples in order",),
            not self._has_names and (naming.count_up(names) or names[0].startswith("test_data_set_")),
        )

    def _whole(self) -> Pairing:
        if self._archive.folder:
            check_one_version(self._archive.folder, self._archive.tensors)
        orders = self._orders_of_samples() if self._samples.naming is Naming.FILES else [range(len(self._samples))]
        files, notes = self._archive.tensors.files, self._archive.tensors.notes
        beside = listing(self._archive.folder) if self._archive.folder else files
        for file in beside if self._samples.naming is Naming.FILES and len(self._samples) > 1 else ():
            is_text = file.suffix.lower() in (*TEXT_SUFFIXES, ".jsonl", ".ndjson") and file.is_file()
            if is_text and (places := naming.places_in(read_text(file, "surrogateescape"), self._names)):
                notes = (
                    *(x for x in notes if file.name not in x),
                    f"{file}: took the results in the order of its names",
                )
                return Pairing(None, (places,), (*files, file), notes)
        return Pairing(None, tuple(orders), files, notes)

    def _orders_of_samples(self) -> list[Sequence[int]]:
        return [range(len(self._samples)), np.argsort(naming.spelled_order(self._samples.names)).tolist()]

    def _miscount(self, found: int | None) -> InputError:
        if not found:
            return InputError(f"{self._title} does not hold a result for each of the {self._count:,} samples")
        return InputError(f"{self._title} holds {plural(found, 'result')}, but there are {self._count:,} samples")


def _is_distinct(sample: str) -> bool:
    """Whether its name has a word and a number, as `img3` has, and so is hardly that of a class or a layer."""
    pattern = naming.pattern(sample)
    return "#" in pattern and any(map(str.isalpha, pattern))


def _without_prose(parts: list[Part]) -> list[Part]:
    """Beside folders or binary files, text only describes them."""
    paths = [each.path for each in parts if each.path]
    folders, files = {path for path in paths if path.is_dir()}, tensor_files(paths)
    kept = folders | {file for file in files if len(files) > len(folders) or file.suffix.lower() in TENSOR_SUFFIXES}
    return [each for each in parts if each.path in kept]


def _bare(entries: Mapping[str, Entry]) -> Mapping[str, Entry]:
    return {ONLY: only} if len(entries) == 1 and not (only := next(iter(entries.values()))).named else entries
