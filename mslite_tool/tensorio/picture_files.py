"""Decode any picture that Pillow opens, at its own depth."""

from __future__ import annotations

import io
import re
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mslite_tool import limits
from mslite_tool.errors import InputError
from mslite_tool.graph import Array
from mslite_tool.tensorio.resizing import white_of

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

# The usual ones, by which a folder's pictures are found without loading Pillow.
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".tga", ".jp2", ".j2k", ".qoi", ".ico", ".pcx", ".dds", ".sgi"),
)
_PHOTOMETRIC, _ORIENTATION = 262, 274  # tags of TIFF and EXIF
_TURNS = {
    2: "mirrored",
    3: "turned by 180 degrees",
    4: "flipped top to bottom",
    5: "turned clockwise and mirrored",
    6: "turned clockwise",
    7: "turned anticlockwise and mirrored",
    8: "turned anticlockwise",
}
# Pillow's own tests are too weak for a file that may be raw values: some of its formats have no mark at all.
_MARKS = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}..\0\0[\x0c(l|]\0{3}"
    rb"|P[56]\s(?:#[ -~]*\s)?\d+\s\d+\s(?:255|65535)\s|\0\0\0\x0cjP  |....ftypavif|qoif",
    re.DOTALL,
)
_NOT_PICTURES = re.compile(r"\.(np[yz]|safetensors|pb|out|bin|raw|dat|txt|csv|tsv|json|log|h|hex|wav)")
_NOT_DECODED = ("EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF")  # EPS would run Ghostscript; Pillow only names the rest
LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R 601, as Pillow and OpenCV weigh the colours
_DEEP_COLOUR = re.compile(r"RGBA?;16([BLN])")


class Decoded(NamedTuple):
    pixels: Array  # uint8, uint16 or float32, as [height, width, channels]
    is_lossy: bool
    remarks: tuple[str, ...]


def is_image(path: Path, head: bytes) -> bool:
    suffix = path.suffix.lower()
    if _MARKS.match(head) or suffix in IMAGE_SUFFIXES:
        return True
    if not suffix or _NOT_PICTURES.fullmatch(suffix):
        return False
    from PIL import Image

    kind = Image.registered_extensions().get(suffix)
    return kind in Image.OPEN and kind not in _NOT_DECODED


def decode_picture(path: Path, mode: str) -> Decoded:
    """`mode` is L, RGB or RGBA. Without an alpha channel, what is transparent lies on white."""
    content = path.read_bytes()  # reading from the file would allocate whatever length a chunk claims
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = _open(content)
            limits.TENSOR_BYTES.check(picture.width * picture.height * len(picture.getbands()), "it")
            is_lossy = picture.format in ("JPEG", "MPO", "AVIF") or (
                picture.format == "WEBP" and b"VP8L" not in content[:64]
            )
            frames = getattr(picture, "n_frames", 1)
            remarks = [f"took the first of {frames:,} frames"] if frames > 1 else []
            colour, alpha = _planes(picture, content, mode, remarks)
    except (SyntaxError, RuntimeError, AssertionError) as error:  # Pillow's decoders raise these on damage too
        raise InputError(f"the picture is damaged ({error})") from None
    white = white_of(colour)
    if colour.shape[-1] == 3 and mode == "L":
        colour = np.rint(colour @ LUMA[:, None]).astype(colour.dtype)
    colour = colour.repeat(3, -1) if colour.shape[-1] == 1 and mode != "L" else colour
    if mode == "RGBA":
        colour = np.dstack([colour, np.full_like(colour[..., :1], white) if alpha is None else alpha])
    elif alpha is not None and (alpha < white).any():
        colour = np.rint(white - (white - colour) * (alpha / white)).astype(colour.dtype)
        remarks.append("laid its transparent parts on white")
    return Decoded(colour, is_lossy, tuple(remarks))


def stored_pixels(path: Path) -> Array:
    """As the file has them, so a mask with a palette gives its classes and not their colours."""
    try:
        return np.asarray(_open(path.read_bytes()))
    except (SyntaxError, RuntimeError, AssertionError) as error:
        raise InputError(f"the picture is damaged ({error})") from None


def _open(content: bytes) -> ImageFile:
    from PIL import Image, UnidentifiedImageError

    Image.preinit()
    for is_last_try in (False, True):  # loading every decoder takes longer than most pictures do
        try:
            with warnings.catch_warnings(action="ignore"):
                return Image.open(io.BytesIO(content), formats=[each for each in Image.ID if each not in _NOT_DECODED])
        except UnidentifiedImageError:
            if not is_last_try:
                Image.init()
        except Image.DecompressionBombError as error:
            raise InputError(str(error)) from None
    raise InputError("it is not a picture that Pillow can open")


def _planes(picture: ImageFile, content: bytes, mode: str, remarks: list[str]) -> tuple[Array, Array | None]:
    """The colour, with one channel or three, and the alpha."""
    from PIL.ImageOps import exif_transpose

    stored = str([tile.args for tile in picture.tile])
    if turn := _TURNS.get(picture.getexif().get(_ORIENTATION, 1)):
        remarks.append(f"{turn} as its EXIF orientation asks")
    if picture.mode in ("RGB", "RGBA") and _DEEP_COLOUR.search(stored):
        deep = np.asarray(exif_transpose(picture)).astype(np.uint16) << 8 | _low_bytes(content)
        return deep[..., :3], deep[..., 3:] if picture.mode == "RGBA" else None
    upright = exif_transpose(picture)
    if upright.mode.startswith(("I", "F")):
        values = np.atleast_3d(np.asarray(upright))
        is_16_bit = upright.mode != "F" and 0 <= values.min() <= values.max() < 1 << 16
        if (
            is_16_bit and getattr(picture, "tag_v2", {}).get(_PHOTOMETRIC) == 0
        ):  # white is zero; Pillow turns only bytes
            values = 0xFFFF - values
        clear = upright.info.get("transparency")
        alpha = None if clear is None or not is_16_bit else np.where(values == clear, 0, 0xFFFF).astype(np.uint16)
        return values.astype(np.uint16 if is_16_bit else np.float32), alpha
    if (";16" in stored and picture.format == "PNG") or (picture.format == "PPM" and re.search(r"\b\d{4,5}\b", stored)):
        remarks.append("kept 8 of its 16 bits")
    alpha = np.asarray(upright.convert("RGBA"))[..., 3:] if upright.has_transparency_data else None
    return np.atleast_3d(np.asarray(upright.convert("L" if mode == "L" else "RGB"))), alpha


def _low_bytes(content: bytes) -> Array:
    """Of 16-bit colour, Pillow keeps the high bytes. Told the opposite byte order, it keeps the low ones."""
    from PIL.ImageOps import exif_transpose

    def swapped(raw_mode: str) -> str:
        is_big = raw_mode[-1] == "B" or (raw_mode[-1] == "N" and sys.byteorder == "big")
        return raw_mode[:-1] + "BL"[is_big]

    picture = _open(content)
    picture.tile = [
        tile._replace(args=swapped(args) if isinstance(args, str) else (swapped(args[0]), *args[1:]))
        for tile in picture.tile
        if (args := tile.args)
    ]
    return np.asarray(exif_transpose(picture))
