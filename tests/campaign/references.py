"""The forms in which people keep results, and what goes wrong with those."""

import json

import numpy as np

from tests.campaign.changes import pick

# Each takes the results for each sample and a folder to write in, and gives the reference.


def named_files(results, folder):
    for index, each in enumerate(results):
        if each is not None:
            np.savez(folder / f"s{index}.npz", **each)
    return folder if results[1:] else folder / "s0.npz"


def stacked(results, folder):
    kept = [each for each in results if each is not None]
    stacks = {name: np.concatenate([each[name] for each in kept if name in each]) for name in kept[0]}
    np.savez(folder / "all.npz", **stacks)
    return folder / "all.npz"


def _folders(write):
    def form(results, folder):
        for index, each in enumerate(results):
            if each is not None:
                (own := folder / f"s{index}").mkdir()
                for name, values in each.items():
                    write(own / name, values)
        return folder if results[1:] else folder / "s0"

    form.__name__ = write.__name__
    return form


@_folders
def raw_files(path, values):
    values.tofile(path.with_suffix(".bin"))


@_folders
def printed(path, values):
    np.savetxt(path.with_suffix(".txt"), values.ravel(), "%g")


def in_json(results, folder):
    for index, each in enumerate(results):
        if each is not None:
            (folder / f"s{index}.json").write_text(json.dumps({name: x.tolist() for name, x in each.items()}))
    return folder if results[1:] else folder / "s0.json"


def in_float16(results, folder):
    def narrowed(values):
        return values.astype(np.float16) if values.dtype.kind == "f" and not np.abs(values).max() > 6e4 else values

    return named_files([each and {name: narrowed(x) for name, x in each.items()} for each in results], folder)


def nameless(results, folder):
    return named_files([each and {f"t{at}": x for at, x in enumerate(each.values())} for each in results], folder)


OF_OUTPUTS = named_files, stacked, raw_files, printed, in_json, in_float16
OF_LAYERS = named_files, nameless, in_float16


def damaged(results, outputs, random):
    """A copy with one thing wrong in one of the `outputs`, and what."""
    results = [{name: values.copy() for name, values in each.items()} for each in results]
    at, name = random.integers(len(results)), pick(random, outputs)
    values, other = results[at][name], results[at - 1]
    kinds = ["element", "sign", "zeros", "tail", "shifted", *["nan"] * (values.dtype.kind == "f")]
    kinds += ["lost sample", "stale", "swapped"] * bool(results[1:]) + ["lost tensor"] * bool(outputs[1:])
    match kind := pick(random, kinds):
        case "element":
            values.flat[random.integers(values.size)] += 2 * np.abs(values).max() + (values.dtype.kind == "i")
        case "sign":
            values *= -1
        case "zeros":
            values *= 0
        case "tail":
            values.flat[values.size // 2 :] = 0
        case "shifted":
            values[...] = np.roll(values, 1)
        case "nan":
            values.flat[random.integers(values.size)] = np.nan
        case "lost sample":
            results[at] = None
        case "stale":
            results[at][name] = other[name]
        case "swapped":
            results[at], results[at - 1] = other, results[at]
        case "lost tensor":
            del results[at][name]
    return results, kind
