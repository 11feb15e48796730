"""Decoding photos. Training, evaluation, gauging and the line all read through `read_photo`."""

import io
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rakelight.core.errors import PhotoError

Pixels: TypeAlias = NDArray[Any]
"""Height × width (grey) or height × width × 3 (RGB); uint8, uint16, or float32 from 0 to 1."""

PhotoSource: TypeAlias = str | os.PathLike[str] | bytes | Pixels

MAX_PIXELS = 200_000_000
MAX_FILE_BYTES = 2**31 - 1
SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"})
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")
_GREY_MODES = ("1", "L", "I", "F")
_UNWRITTEN = bytes(256)

# Pillow's own limit lies below ours. It only reads headers here, and `_header` applies MAX_PIXELS.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")
warnings.filterwarnings("ignore", "Corrupt EXIF data", module="PIL")  # a cut-off TIFF gets an error of ours
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
# Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise it hands each photo's
# memory back to the system, and fetching it again adds a third to the time of decoding.
np.empty(30 << 20, np.uint8)


def name_of(source: PhotoSource) -> str:
    """What results and messages call a photo."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return "<array>" if isinstance(source, np.ndarray) else "<bytes>"


def read_photo(source: PhotoSource) -> Pixels:
    """Decode a path or a file's bytes, upright and at its own depth, or check an array (RGB, not BGR)."""
    try:
        if isinstance(source, np.ndarray):
            return _checked(source)
        if isinstance(source, str | os.PathLike):
            return _decode_file(Path(source))
        return _decode(io.BytesIO(source))
    except PhotoError as error:
        raise PhotoError(f"{name_of(source)}: {error}") from None


def write_photo(path: Path, pixels: Pixels) -> None:
    """Save grey or RGB pixels in the format that the path's suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_photo(pixels, path.suffix))


def encode_photo(pixels: Pixels, suffix: str = ".png") -> bytes:
    """Grey or RGB pixels as the bytes of an image file."""
    if suffix.lower() not in SUFFIXES:
        raise PhotoError(f"Cannot save a picture as '{suffix}'. Use a name that ends in .png or .jpg.")
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(suffix, ordered)[1].tobytes()


def to_grey(pixels: Pixels) -> Pixels:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels


def to_rgb(pixels: Pixels) -> Pixels:
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def _decode_file(path: Path) -> Pixels:
    try:
        with path.open("rb") as file:
            return _decode(file)
    except OSError as error:
        raise PhotoError((error.strerror or "cannot be read").lower()) from None
    except ValueError:
        raise PhotoError("not a valid file name") from None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PhotoError(f"{width} × {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")


def _header(file: BinaryIO) -> Image.Image:
    length = file.seek(0, os.SEEK_END)
    if not 0 < length <= MAX_FILE_BYTES:
        raise PhotoError("the file is over the limit of 2 GB" if length else "the file is empty")
    try:
        header = Image.open(file, formats=_FORMATS)
        # A phone's JPEG may carry a second, smaller picture; it is still one photo.
        several = header.format != "MPO" and getattr(header, "is_animated", False)
    except Image.DecompressionBombError:
        raise PhotoError(f"the photo is over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise PhotoError("not a readable JPEG, PNG, BMP, TIFF, WebP or PGM photo") from None
    _check_size(*header.size)
    if several:
        raise PhotoError("the file holds several pages; save one photo a file")
    return header


def _is_grey(header: Image.Image) -> bool:
    """Mono cameras often save a palette of greys."""
    if header.mode == "P" and header.format == "PNG" and header.palette:
        colours = bytes(header.palette.palette)
        return colours[::3] == colours[1::3] == colours[2::3]
    return header.mode.partition(";")[0] in _GREY_MODES


def _plain_bitmap(file: BinaryIO, header: Image.Image) -> Pixels | None:
    """The pixels of a whole, uncompressed grey or 24-bit BMP, which industrial cameras save fastest.

    They lie in the file as they are, and OpenCV's decoder takes several times longer to copy them.
    """
    if header.format != "BMP":
        return None
    coding, _, start, layout = header.tile[0]  # type: ignore[attr-defined]
    width, height = header.size
    if coding != "raw" or layout[0] not in ("L", "BGR") or layout[1] < width * len(layout[0]):
        return None
    order, stride, direction = layout
    rows = np.empty((height, stride), np.uint8)
    file.seek(start)
    if file.readinto(rows) < rows.size:  # type: ignore[attr-defined]
        return None
    pixels = np.ascontiguousarray(rows[:, : width * len(order)])
    if direction < 0:
        cv2.flip(pixels, 0, dst=pixels)
    if order == "BGR":
        # Mirroring the bytes and then the pixels gives RGB in place; cvtColor would copy the whole photo.
        pixels = cv2.flip(pixels, 1, dst=pixels).reshape(height, width, 3)
        cv2.flip(pixels, 1, dst=pixels)
    return pixels


def _decode(file: BinaryIO) -> Pixels:
    header = _header(file)
    pixels, data = _plain_bitmap(file, header), None
    if pixels is None:
        colour = cv2.IMREAD_GRAYSCALE if _is_grey(header) else cv2.IMREAD_COLOR_RGB
        file.seek(0)
        data = file.read()
        with suppress(cv2.error):
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | colour)
    if pixels is None or _half_filled(data, header.format, pixels):
        raise PhotoError("the file is damaged or incomplete (half written?)")
    return _checked(pixels)


def _half_filled(data: bytes | None, kind: str | None, pixels: Pixels) -> bool:
    """Whether a camera gave the file its full length and then stopped writing, leaving zeros.

    Such a file decodes without error. Unlike a dark background, the zeros fill one end of the
    picture only, and begin right after a row that is lit across its width.
    """
    if data and not data.endswith(_UNWRITTEN):
        return False
    if data and kind in ("JPEG", "MPO"):
        return not data.rstrip(b"\0").endswith(b"\xff\xd9")
    rows = (pixels[::-1] if kind == "BMP" else pixels).reshape(len(pixels), -1)
    if rows[-1].any():
        return False
    lit = np.flatnonzero(rows.any(axis=1))
    if len(lit) < 2 or lit[0] > 0:
        return False
    return bool(np.count_nonzero(rows[lit[-1] - 1]) > 0.9 * rows.shape[1])


def _checked(pixels: Pixels) -> Pixels:
    if pixels.ndim == 3 and pixels.shape[2] in (1, 4):
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (3,)) or pixels.size == 0:
        raise PhotoError(f"an array of shape {pixels.shape} is not height × width, or height × width × 3")
    _check_size(pixels.shape[1], pixels.shape[0])
    if pixels.dtype.kind == "f":
        if not (pixels.min() >= -1e-3 and pixels.max() <= 1 + 1e-3):
            raise PhotoError("floating-point pixels must lie between 0 and 1")
        return pixels.clip(0, 1).astype(np.float32)
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise PhotoError(f"pixels of type {pixels.dtype} have no known bit depth; use uint8, uint16 or float")
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
