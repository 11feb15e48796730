"""Each defect's name, size and position, from Pascal VOC (XML) and LabelMe (JSON) files."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
from numpy.typing import NDArray

from rakelight.core.errors import DataError
from rakelight.core.images import read_photo, write_photo
from rakelight.core.preprocessing import Box
from rakelight.core.progress import track
from rakelight.data.dataset import Sample, good_labels
from rakelight.data.listing import write_rows, write_table
from rakelight.data.photos import is_hidden, photos_in

MAX_ANNOTATION_BYTES = 100_000_000
_LARGEST_COORDINATE = 10**6
_CLOSED_SHAPES = ("polygon", "rectangle", "oriented_rectangle", "circle", "mask")
_OPEN_SHAPES = ("line", "linestrip", "point", "points")


@dataclass(frozen=True)
class Defect:
    name: str
    outline: NDArray[np.int32]
    """N × 2 pixels on its rim, or along it where it is not `closed`. The first pixel is (0, 0)."""
    closed: bool = True

    @property
    def box(self) -> Box:
        x, y, width, height = cv2.boundingRect(self.outline)
        return x, y, width, height

    @property
    def area(self) -> int:
        """Its pixels, by Pick's theorem."""
        steps = np.roll(self.outline, 1, axis=0) - self.outline
        if not self.closed:
            return int(abs(steps[1:]).max(axis=1, initial=0).sum()) + 1
        return round(cv2.contourArea(self.outline) + np.gcd(*steps.T).sum() / 2 + 1)


@dataclass(frozen=True)
class Annotation:
    file: Path
    photo_name: str
    size: tuple[int, int]
    """The width and height of the photo that was annotated; zeros where the file does not say."""
    defects: list[Defect]
    flags: list[str]
    """LabelMe's marks on the whole photo."""

    @property
    def label(self) -> str:
        """The name of the largest defect. A photo with nothing marked is good."""
        names = [defect.name for defect in sorted(self.defects, key=lambda d: -d.area)] + self.flags
        good = good_labels(names)
        return next((name for name in names if name not in good), names[0] if names else "good")


def _defect(name: Any, shape: str, points: Any) -> Defect:
    corners = np.array(points, float).reshape(-1, 2)
    if not str(name or "").strip():
        raise ValueError("a defect has no name")
    if not len(corners) or not (abs(corners) < _LARGEST_COORDINATE).all():
        raise ValueError(f"'{name}' has no usable position")
    if shape not in _CLOSED_SHAPES + _OPEN_SHAPES:
        raise ValueError(f"unknown shape '{shape}'")
    if shape in ("rectangle", "mask"):
        (left, top), (right, bottom) = corners.min(0), corners.max(0)
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    elif shape == "circle":
        turns = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        corners = corners[0] + math.dist(*corners) * np.stack([np.cos(turns), np.sin(turns)], 1)
    return Defect(str(name).strip(), np.rint(corners).clip(0).astype(np.int32), shape in _CLOSED_SHAPES)


def _voc(file: Path) -> Annotation | None:
    root = ElementTree.parse(file).getroot()
    if root.tag != "annotation":
        return None
    defects = []
    for item in root.findall("object"):
        corners = [item.findtext(f"bndbox/{corner}") or "" for corner in ("xmin", "ymin", "xmax", "ymax")]
        if not all(corners):
            raise ValueError("an object has no complete bndbox")
        defects.append(
            _defect(item.findtext("name"), "rectangle", [float(c) - 1 for c in corners])
        )  # VOC counts from 1
    width, height = (round(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
    return Annotation(file, root.findtext("filename") or "", (width, height), defects, [])


def _labelme(file: Path) -> Annotation | None:
    content = json.loads(file.read_bytes())
    if not isinstance(content, dict) or "shapes" not in content:
        return None
    defects = [_defect(s["label"], s.get("shape_type") or "polygon", s["points"]) for s in content["shapes"]]
    size = (int(content.get("imageWidth") or 0), int(content.get("imageHeight") or 0))
    flags = [name for name, ticked in (content.get("flags") or {}).items() if ticked]
    return Annotation(file, str(content.get("imagePath") or ""), size, defects, flags)


_READERS = {".xml": _voc, ".json": _labelme}


def read_annotation(file: Path) -> Annotation | None:
    """None for an XML or JSON file of some other kind."""
    if file.stat().st_size > MAX_ANNOTATION_BYTES:
        raise DataError(f"{file}: over the limit of {MAX_ANNOTATION_BYTES // 10**6} MB for an annotation")
    try:
        return _READERS[file.suffix.lower()](file)
    except (
        ElementTree.ParseError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DataError(f"{file}: not a readable annotation ({cause})") from None


def annotation_files(folder: Path) -> list[Path]:
    found = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() in _READERS and path.is_file())
    return [path for path in found if not any(map(is_hidden, path.relative_to(folder).parts))]


def annotated_photos(folder: Path) -> dict[Path, Annotation | None]:
    """Every photo under `folder` with its annotation: the file of its name, or else one that names it."""
    photos: dict[Path, Annotation | None] = dict.fromkeys(photos_in(folder))
    by_stem = defaultdict(list)
    for photo in photos:
        by_stem[photo.stem].append(photo)
    for annotation in filter(None, map(read_annotation, annotation_files(folder))):
        file, named = annotation.file, PureWindowsPath(annotation.photo_name.strip())
        matches = by_stem.get(file.stem) or by_stem.get(named.stem, [])
        matches = [photo for photo in matches if photo.name == named.name] or matches
        matches = [photo for photo in matches if photo.parent == file.parent] or matches
        if len(matches) != 1:
            cause = (
                f"it could belong to {matches[0]} or {matches[1]}"
                if matches
                else f"its photo is not in {folder}"
            )
            raise DataError(f"{file}: {cause}")
        if other := photos[matches[0]]:
            raise DataError(f"{file} and {other.file} both describe {matches[0]}. Keep one.")
        photos[matches[0]] = annotation
    if not any(photos.values()):
        raise DataError(f"{folder}: no Pascal VOC (.xml) or LabelMe (.json) annotations")
    return photos


def labels_of(photos: dict[Path, Annotation | None], unannotated: str | None = None) -> dict[Path, str]:
    """A photo without a file may be good or merely not looked at, so the user says: a label, or `skip`."""
    bare = [photo for photo, annotation in photos.items() if annotation is None]
    if bare and not unannotated:
        raise DataError(
            f"{len(bare)} photos have no annotation, such as {bare[0]}. Run `rakelight annotations` with "
            "--unannotated good if they are free of defects, or --unannotated skip to leave them out."
        )
    labels = {
        photo: annotation.label if annotation else str(unannotated) for photo, annotation in photos.items()
    }
    return {photo: label for photo, label in labels.items() if photos[photo] or unannotated != "skip"}


def annotated_samples(folder: Path) -> list[Sample]:
    return [Sample(photo, label) for photo, label in labels_of(annotated_photos(folder)).items()]


def _write_mask(path: Path, photo: Path, annotation: Annotation, defects: Sequence[Defect]) -> None:
    height, width = read_photo(photo).shape[:2]
    if all(annotation.size) and annotation.size != (width, height):
        made_for = " × ".join(map(str, annotation.size))
        raise DataError(
            f"{annotation.file} was made for a photo of {made_for}, but {photo} is {width} × {height}"
        )
    mask = np.zeros((height, width), np.uint8)
    for defect in defects:
        if defect.closed:
            cv2.fillPoly(mask, [defect.outline], (255,))
        else:
            cv2.polylines(mask, [np.repeat(defect.outline, 2, axis=0)], False, (255,), 3)
    write_photo(path, mask)


def write_tables(folder: Path, out: Path, unannotated: str | None = None) -> list[Sample]:
    """Write `photos.csv` to train on, `defects.csv` with a row for each defect, and the masks."""
    photos = annotated_photos(folder)
    samples, rows = [], []
    for number, (photo, label) in enumerate(
        track(labels_of(photos, unannotated).items(), "Drawing masks"), 1
    ):
        mask = None
        annotation = photos[photo]
        defects = [d for d in annotation.defects if not good_labels([d.name])] if annotation else []
        if annotation and defects:
            mask = out / "masks" / f"{number:04}-{photo.stem}-mask.png"
            _write_mask(mask, photo, annotation, defects)
        samples.append(Sample(photo, label, mask=mask))
        for defect in defects:
            box = dict(zip(("x", "y", "width", "height"), defect.box, strict=True))
            rows.append({"image": photo, "defect": defect.name, **box, "area": defect.area})
    write_table(out / "photos.csv", samples)
    write_rows(out / "defects.csv", rows)
    return samples
