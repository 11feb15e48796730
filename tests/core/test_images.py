import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from rakelight.core.depth import Depth, peak_of, viewable
from rakelight.core.errors import PhotoError
from rakelight.core.images import encode_photo, read_photo, to_grey, write_photo
from rakelight.core.preprocessing import Preprocessing

FORMATS = Path(__file__).parents[3] / "shared" / "data" / "formats"
PHOTO = np.random.default_rng(0).integers(40, 256, (48, 64), np.uint8)


def saved(pixels, kind, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif", ".ppm"])
def test_colour_is_read_as_rgb(suffix):
    red = np.zeros((8, 8, 3), np.uint8) + np.uint8([200, 10, 30])
    assert (read_photo(encode_photo(red, suffix)) == red).all()
    assert (read_photo(saved(red, "PNG")) == red).all()


@pytest.mark.parametrize(
    "pixels", [PHOTO[:, :61], np.dstack([PHOTO, PHOTO.T.reshape(48, 64), ~PHOTO])[:, :61]]
)
def test_bitmaps_whose_rows_are_padded(pixels):
    assert np.array_equal(read_photo(saved(pixels, "BMP")), pixels)


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert (read_photo(saved(np.rot90(PHOTO), "PNG", exif=exif)) == PHOTO).all()


def test_a_palette_of_greys_is_grey():
    file = io.BytesIO()
    Image.fromarray(PHOTO).convert("P").save(file, "PNG")
    assert np.array_equal(read_photo(file.getvalue()), PHOTO)


def test_non_ascii_paths(tmp_path):
    path = tmp_path / "钢板 ü" / "划痕 01.png"
    write_photo(path, PHOTO)
    assert (read_photo(str(path)) == PHOTO).all()


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".jpg", ".pgm"])
@pytest.mark.parametrize("preallocated", [False, True])
def test_half_written_files_are_refused(suffix, preallocated):
    whole = encode_photo(PHOTO, suffix)
    half = whole[: len(whole) * 2 // 3]
    with pytest.raises(PhotoError, match="incomplete"):
        read_photo(half.ljust(len(whole), b"\0") if preallocated else half)


def test_a_part_on_pure_black_is_not_taken_for_half_written():
    disc = cv2.circle(np.zeros((200, 200), np.uint8), (100, 150), 60, 200, -1)
    assert (read_photo(encode_photo(disc, ".bmp")) == disc).all()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_is_checked_from_the_header():
    png = bytearray(encode_photo(PHOTO))
    png[16:24] = struct.pack(">II", 15000, 15000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(PhotoError, match="200 megapixels"):
        read_photo(bytes(png))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"hello", "not a readable"),
        ("missing.png", "missing.png: no such file"),
        (saved(PHOTO, "TIFF", save_all=True, append_images=[Image.fromarray(PHOTO)]), "several pages"),
        (PHOTO.astype(float), "between 0 and 1"),
        (np.full((4, 4), np.nan), "between 0 and 1"),
        (PHOTO.astype(int), "bit depth"),
        (np.zeros((3, 40, 40), np.uint8), "shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(source, cause):
    with pytest.raises(PhotoError, match=cause):
        read_photo(source)


def widened(bits):
    return (PHOTO / 255 * (2**bits - 1)).round().astype(np.uint16)


@pytest.mark.parametrize("taught", [10, 12, 16])
def test_bit_depths(taught):
    depth = Depth.of([peak_of(widened(taught))])
    for photo in (widened(taught), widened(16), (PHOTO / 255).astype(np.float32), PHOTO):
        assert (depth.to_8_bits(photo) == PHOTO).all()
    dim = PHOTO // 32
    assert (depth.to_8_bits(dim.astype(np.uint16) * 257) == dim).all()
    for other in {10, 12} - {taught}:
        with pytest.raises(PhotoError, match="bit depth"):
            depth.to_8_bits(widened(other))


def test_a_stated_bit_depth_wins():
    assert (Depth.of([peak_of(widened(14))], bits=14).to_8_bits(widened(14)) == PHOTO).all()


@pytest.mark.parametrize("preprocessing", [Preprocessing(size=(160, 160)), Preprocessing(scale=0.1)])
def test_the_ends_of_a_long_part_are_kept(preprocessing):
    strip = np.zeros((331, 4001), np.uint8)
    strip[:, :25] = strip[:, -25:] = 255
    prepared = preprocessing.prepare(strip)
    assert prepared[:, 0].min() > 200
    assert prepared[:, -1].min() > 200


@pytest.mark.skipif(not FORMATS.is_dir(), reason="needs the benchmark data")
def test_real_files_in_fifty_formats():
    reference = read_photo(FORMATS / "reference.png").astype(int)
    for path in FORMATS.glob("*.*"):
        difference = np.abs(to_grey(viewable(read_photo(path))) - reference).max()
        assert difference <= (6 if path.suffix == ".jpg" else 0), path
    for path in (FORMATS / "refused").iterdir():
        with pytest.raises(PhotoError, match=path.name):
            read_photo(path)
