"""Labelled photos, from class folders or a table."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from rakelight.core.errors import ConfigError, DataError, suggestion
from rakelight.data.photos import PathLike, is_hidden, photos_in
from rakelight.data.tables import TABLE_SUFFIXES, read_table

GOOD_NAMES = ("good", "ok")


@dataclass(frozen=True)
class Sample:
    """One photo and what is known of it."""

    image: Path
    label: str | None = None
    value: float | None = None
    part: str | None = None
    light: str | None = None
    mask: Path | None = None


def folded(name: str) -> str:
    """A name with letter case and spacing taken out, for comparing what people typed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def good_labels(labels: Sequence[str], good: str | None = None) -> list[str]:
    """The classes that may pass: the one named, or else any called `good` or `ok`."""
    wanted = GOOD_NAMES if good is None else (folded(good),)
    found = [label for label in labels if folded(label) in wanted]
    if good is not None and not found:
        raise ConfigError(f"--good: there is no class '{good}'. {suggestion(good, labels)}")
    return found


def read_dataset(data: PathLike | Iterable[Sample]) -> list[Sample]:
    """Read a folder with one subfolder a class, or a CSV or xlsx table."""
    if isinstance(data, Iterable) and not isinstance(data, str):
        samples = list(data)
    elif (path := Path(data)).is_dir():
        samples = _from_folders(path)
    elif not path.exists():
        raise DataError(f"{path}: no such folder or table")
    elif path.suffix.lower() in TABLE_SUFFIXES:
        samples = _from_table(path)
    else:
        raise DataError(f"{path}: expected a folder with one subfolder a class, or a CSV or xlsx table")
    return _average_readings(_unify_spelling(samples))


def _from_folders(folder: Path) -> list[Sample]:
    from rakelight.data.annotations import annotated_samples, annotation_files

    photos = photos_in(folder)
    places = {photo.relative_to(folder).parts[:-1][:1] for photo in photos}
    if (len(places) == 1 or () in places) and annotation_files(folder):
        return annotated_samples(folder)
    samples = []
    for image in photos:
        inside = image.relative_to(folder).parts
        if len(inside) == 1:
            raise DataError(
                f"{image} is in no class folder. Put each photo in a subfolder named after its class, "
                f"such as {folder / 'good'}, or give a table."
            )
        samples.append(Sample(image, label=inside[0]))
    if not samples:
        visible = sorted(path.name for path in folder.iterdir() if not is_hidden(path.name))
        raise DataError(
            f"{folder}: no photos in class folders" + (f" among {visible[:5]}" if visible else "")
        )
    return samples


def _from_table(path: Path) -> list[Sample]:
    table = read_table(path)
    labelled, measured, *_ = (table.has(column) for column in ("label", "value", "part", "light", "mask"))
    if not labelled and not measured:
        raise DataError(
            f"{path}: needs a filled 'label' or 'value' column; it has {', '.join(table.columns)}"
        )
    samples = []
    for row, value in zip(table.rows, table.numbers("value"), strict=True):
        image = table.file(row, "image")
        if labelled and not row["label"]:
            raise table.error(row, "the 'label' cell is empty")
        if measured and value is None:
            raise table.error(row, "the 'value' cell is empty")
        mask = table.file(row, "mask") if row["mask"] else None
        samples.append(
            Sample(image, row["label"] or None, value, row["part"] or None, row["light"] or None, mask)
        )
    return samples


def _unify_spelling(samples: list[Sample]) -> list[Sample]:
    """Give `Good` and `good` their commonest spelling, and likewise parts and lights."""

    def spellings(names: Iterable[str | None]) -> dict[str | None, str | None]:
        counts = Counter(name for name in names if name)
        commonest = {folded(name): name for name, _ in reversed(counts.most_common())}
        return {None: None} | {name: commonest[folded(name)] for name in counts}

    labels = spellings(sample.label for sample in samples)
    parts = spellings(sample.part for sample in samples)
    lights = spellings(sample.light for sample in samples)
    return [replace(s, label=labels[s.label], part=parts[s.part], light=lights[s.light]) for s in samples]


def _average_readings(samples: list[Sample]) -> list[Sample]:
    """Give every photo of a part the mean of that part's readings."""
    readings = defaultdict(list)
    for sample in samples:
        if sample.value is not None:
            readings[sample.part or sample.image].append(sample.value)
    means = {part: fmean(values) for part, values in readings.items()}
    return [replace(sample, value=means.get(sample.part or sample.image)) for sample in samples]
