"""Which file, key or row is named after which sample."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from mslite_tool.errors import InputError
from mslite_tool.tensorio.picture_files import IMAGE_SUFFIXES
from mslite_tool.tensorio.reading import TENSOR_SUFFIXES, TEXT_SUFFIXES
from mslite_tool.tensorio.sound import SOUND_SUFFIXES
from mslite_tool.text import some

Words: TypeAlias = tuple[str, ...]
# For each sample, the places of the names that are its own, each with the words that it adds, such as `out`.
Matches: TypeAlias = list[dict[int, Words]]

_SUFFIXES = (*TENSOR_SUFFIXES, *TEXT_SUFFIXES, *IMAGE_SUFFIXES, *SOUND_SUFFIXES)
_PATH = re.compile(r"(?<![\w./\\-])(?![\d.e-]+(?![\w./\\-]))[\w./\\-]+")  # any word but a number
_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, _SUFFIXES))})(?![^\W_])", re.IGNORECASE)


def words(text: str) -> Words:
    return tuple(re.findall(r"[^\W_]+", _plain(text).casefold()))


def suffixes(name: str) -> list[str]:
    """Those of files that we read: `a.jpg.npy` has two."""
    return _SUFFIX.findall(name.lower())


def stem(name: str) -> str:
    return _SUFFIX.sub("", _plain(name).rpartition("/")[2])


def pattern(name: str) -> str:
    """What `img3.png` and `img12.npy` have in common."""
    return " ".join("#" if each.isdecimal() else each for each in _tokens(stem(name)))


def are_numbered(names: Sequence[str]) -> bool:
    """Whether they differ only in their numbers, and so give an order."""
    patterns = set(map(pattern, names))
    return len(patterns) == 1 and "#" in patterns.pop() and len(set(_cores(names))) == len(names)


def count_up(names: Sequence[str]) -> bool:
    """Whether they are numbered from 0 or 1 without a gap, in any order, as a loop numbers its results."""
    cores = set(_cores(names))
    return any(cores == {(str(start + step),) for step in range(len(names))} for start in (0, 1))


def are_alike(samples: Sequence[str], names: Sequence[str]) -> bool:
    """Whether both are of one series, as `img3` and `img40` are."""
    return any(char.isalpha() for each in {*map(pattern, samples)} & {*map(pattern, names)} for char in each)


def spelled_order(names: Sequence[str]) -> list[int]:
    """Their places as Python's `sorted` lists files, with `img10` before `img2`."""
    return sorted(range(len(names)), key=lambda place: names[place].split("/"))


def named_after(samples: Sequence[str], names: Sequence[str], exactly: bool = False) -> Matches:
    """A name is a sample's if it holds that sample's stem as whole words, or with `exactly` nothing else.

    Folders and suffixes count only where they tell samples apart.
    """
    index = _Index(samples)
    options = [[each for each in index.matches(name) if each.is_bare or not exactly] for name in names]
    # `3_0` is the first output of sample 3, if the names of most samples have that form.
    forms = Counter(form for form, _ in {(each.form, each.sample) for found in options for each in found})
    usual = max(forms, key=forms.__getitem__, default=((), ()))
    chosen = {
        place: max(fitting, key=lambda each: (forms[each.form], len(each.own)))
        for place, found in enumerate(options)
        if (fitting := [each for each in found if not each.lies_in(usual)])
    }
    # Where most are in their sample's class folder, or bare, the others are those of other samples.
    if 2 * len({each.sample for each in chosen.values() if each.is_in_class}) > len(samples):
        chosen = {place: each for place, each in chosen.items() if each.is_in_class}
    if 2 * len(bare := {each.sample for each in chosen.values() if each.is_bare}) > len(samples):
        chosen = {place: each for place, each in chosen.items() if each.sample in bare}
    matches: Matches = [{} for _ in samples]
    for place, each in chosen.items():
        matches[each.sample][place] = each.before + each.after
    return matches


def places_in(text: str, samples: Sequence[str]) -> list[int] | None:
    """Each sample's place in the order in which a text mentions them. None unless it goes through all, in one order."""
    stems = {stem(name) for name in samples}
    paths = _PATH.findall(text)
    names = [each for each in paths if stem(each) in stems and (suffixes(each) or "#" in pattern(each))]
    if not all(matches := named_after(samples, names, exactly=True)):
        return None
    by_first, by_last = (sorted(range(len(samples)), key=lambda at: end(matches[at])) for end in (min, max))
    return sorted(range(len(samples)), key=by_first.__getitem__) if by_first == by_last else None


def sharing_cores(samples: Sequence[str], names: Sequence[str]) -> Matches:
    """Pairs `left_07` with `right_7`, by what tells each name from its like, if that pairs most of the samples."""
    places: dict[Words, dict[int, Words]] = {}
    for place, core in enumerate(_cores(names)):
        places.setdefault(core, {})[place] = ()
    matches = [places.pop(core, {}) if core else {} for core in _cores(samples)]
    return matches if 2 * sum(map(bool, matches)) > min(len(samples), len(names)) else [{} for _ in samples]


def partners(samples: Sequence[str], names: Sequence[str], titles: tuple[str, str]) -> list[int] | None:
    """For another input, with no more `names` than samples: the place of each sample. None if only order tells."""
    if list(samples) == list(names):
        return list(range(len(names)))
    matches = max(named_after(samples, names), sharing_cores(samples, names), key=lambda each: sum(map(bool, each)))
    if not any(matches) and are_numbered(names) and not are_alike(samples, names):
        if len(samples) != len(names):
            raise InputError(f"{titles[0]} has {len(samples):,} samples, but {titles[1]} has {len(names):,}")
        return None
    if rivals := next((each for each in matches if len(each) > 1), None):
        raise InputError(f"{titles[1]} has {some(names[at] for at in rivals)} for one sample; keep one")
    if lacking := [name for name, each in zip(samples, matches, strict=True) if not each]:
        raise InputError(f"{titles[1]} has nothing for {some(lacking)} of {titles[0]}")
    return [next(iter(each)) for each in matches]


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\\", "/")


def _tokens(text: str) -> Words:
    return tuple(re.findall(r"[^\W\d_]+|0(?!\d)|[1-9]\d*", text.casefold()))


def _cores(names: Sequence[str]) -> list[Words]:
    """Each name without the start and the end that all have."""
    tokens = [_tokens(_SUFFIX.sub("", _plain(name))) for name in names]
    start = _shared(tokens)
    end = _shared([each[start:][::-1] for each in tokens])
    return [each[start : len(each) - end] for each in tokens]


def _shared(rows: Sequence[Words]) -> int:
    return next(
        (at for at, column in enumerate(zip(*rows, strict=False)) if len(set(column)) > 1),
        min(map(len, rows), default=0),
    )


class _Match(NamedTuple):
    sample: int
    before: Words
    own: Words
    after: Words
    is_bare: bool  # nothing but folders and suffixes is added
    is_in_class: bool

    @property
    def form(self) -> tuple[Words, Words]:
        return self.before, self.after

    def lies_in(self, form: tuple[Words, Words]) -> bool:
        """Whether it is only a part of the words that this form adds, as sample `2` is in `run_2/99`."""
        (start, end), whole = form, self.before + self.own + self.after
        has_form = whole[: len(start)] == start and whole[len(whole) - len(end) :] == end
        return has_form and (len(self.before) < len(start) or len(self.after) < len(end))


class _Index:
    def __init__(self, samples: Sequence[str]) -> None:
        self._files = [_plain(name).rpartition("/")[2] for name in samples]
        self._stems: dict[Words, dict[Words, list[int]]] = {}  # the samples of each stem, by their class
        for place, name in enumerate(samples):
            folder = words("".join(_plain(name).split("/")[-2:-1]))
            self._stems.setdefault(words(stem(name)), {}).setdefault(folder, []).append(place)
        self._classes = {folder for each in self._stems.values() for folder in each if folder}
        self._lengths = sorted({len(each) for each in (*self._stems, *self._classes) if each}, reverse=True)

    def matches(self, name: str) -> Iterator[_Match]:
        """A file is named by its last part. Other paths, such as those of keys in JSON, may be named by any."""
        parts = _plain(name).split("/")
        split = [words(_SUFFIX.sub("", part)) for part in parts]
        homes = [at for at, part in enumerate(parts) if suffixes(part)][-1:]
        for home in homes or (at for at, each in enumerate(split) if each not in self._classes or at == len(split) - 1):
            above, below = sum(split[:home], ()), sum(split[home + 1 :], ())
            for start, end in self._runs(split[home]):
                if (own := split[home][start:end]) not in self._stems:
                    continue
                before, after = above + split[home][:start], split[home][end:] + below
                is_bare = own == split[home]
                sample, folder = self._sample(self._stems[own], before, parts[home])
                if sample is not None:
                    yield _Match(sample, before[: folder[0]] + before[folder[1] :], own, after, is_bare, any(folder))

    def _runs(self, found: Words) -> Iterator[tuple[int, int]]:
        """The last first, and of those the longest."""
        return ((end - n, end) for end in range(len(found), 0, -1) for n in self._lengths if n <= end)

    def _sample(self, by_class: dict[Words, list[int]], before: Words, file: str) -> tuple[int | None, tuple[int, int]]:
        """The only one of a stem's samples that fits, and where its class stands among the words `before` the stem."""
        start, end = next(((a, b) for a, b in self._runs(before) if before[a:b] in self._classes), (0, 0))
        if before[start:end] not in by_class:
            start = end = 0
        found = by_class.get(before[start:end]) or (next(iter(by_class.values())) if len(by_class) == 1 else [])
        if len(found) > 1:  # such as `a.png` and `a.jpg`, or `a-1` and `a_1`
            found = [each for each in found if self._files[each] in file] or [
                each for each in found if stem(self._files[each]) in file
            ]
        return found[0] if len(found) == 1 else None, (start, end)
