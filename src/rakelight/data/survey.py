"""One pass over a data set before training: what is there, what is doubled, and what cannot be used."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rakelight.core.depth import Depth, peak_of
from rakelight.core.errors import DataError, PhotoError
from rakelight.core.images import Pixels, read_photo, to_grey
from rakelight.core.parallel import in_order
from rakelight.core.progress import track
from rakelight.data.dataset import Sample
from rakelight.data.splits import Indices, group_ids


def is_coloured(photo: Pixels) -> bool:
    """False for a grey photo, also when it was saved with three channels."""
    return photo.ndim == 3 and bool(np.ptp(photo[::7, ::7], axis=2).any())


def digest_of(photo: Pixels) -> str:
    """A fingerprint of the pixels, the same whatever lossless format holds them."""
    return hashlib.sha256((photo if is_coloured(photo) else to_grey(photo)).data).hexdigest()[:16]


@dataclass(frozen=True)
class Facts:
    digest: str
    size: tuple[int, int]
    coloured: bool
    peak: int | None


@dataclass(frozen=True)
class Survey:
    """The usable samples, each photo once, with what was left out."""

    samples: list[Sample]
    facts: list[Facts]
    groups: Indices
    """The same number for all photos of one part."""
    depth: Depth
    duplicates: list[list[Sample]]
    conflicts: list[list[Sample]]
    unreadable: list[str]

    def summary(self) -> str:
        lines = [f"{len(self.samples)} photos of {len(set(self.groups))} parts"]
        photos = Counter(sample.label for sample in self.samples)
        parts = Counter(
            label for label, _ in {*zip((s.label for s in self.samples), self.groups, strict=True)}
        )
        lines += [
            f"  {label}: {photos[label]} photos, {parts[label]} parts"
            for label in sorted(filter(None, photos))
        ]
        if values := [sample.value for sample in self.samples if sample.value is not None]:
            lines.append(f"  values from {min(values):g} to {max(values):g}")
        if self.depth.bits < 16:
            lines.append(f"16-bit files are read as {self.depth.bits}-bit data (--bit-depth changes that)")
        lines.append(f"Duplicate photos, used once: {len(self.duplicates)}")
        lines += ["  " + " = ".join(str(sample.image) for sample in copies) for copies in self.duplicates]
        lines.append(f"Identical photos with conflicting labels, left out: {len(self.conflicts)}")
        lines += ["  " + " = ".join(f"{s.image} ({s.label})" for s in copies) for copies in self.conflicts]
        lines.append(f"Unreadable files, left out: {len(self.unreadable)}")
        return "\n".join(lines + [f"  {problem}" for problem in self.unreadable])


def _facts(sample: Sample) -> Facts | str:
    try:
        photo = read_photo(sample.image)
        if sample.mask and (mask := read_photo(sample.mask)).shape[:2] != photo.shape[:2]:
            return f"{sample.mask}: the mask is {mask.shape[1]} × {mask.shape[0]}, unlike its photo"
    except (PhotoError, cv2.error) as error:
        return str(error)
    return Facts(digest_of(photo), (photo.shape[1], photo.shape[0]), is_coloured(photo), peak_of(photo))


def survey(samples: Sequence[Sample], bit_depth: int | None = None) -> Survey:
    """Read every photo once."""
    found = list(track(in_order(_facts, samples), "Checking photos", len(samples)))
    unreadable = [facts for facts in found if isinstance(facts, str)]
    depth = Depth.of((facts.peak for facts in found if isinstance(facts, Facts)), bit_depth)
    readable = []
    for sample, facts in zip(samples, found, strict=True):
        if isinstance(facts, Facts):
            try:
                depth.white_level(facts.peak)
                readable.append((sample, facts))
            except PhotoError as error:
                unreadable.append(f"{sample.image}: {error}")
    if not readable:
        raise DataError("\n  ".join(["No photo could be read:", *unreadable]))

    groups = group_ids([sample.part for sample, _ in readable], [facts.digest for _, facts in readable])
    copies = defaultdict(list)
    for index, (_, facts) in enumerate(readable):
        copies[facts.digest].append(index)
    kept, duplicates, conflicts = [], [], []
    for indices in copies.values():
        same = [readable[index][0] for index in indices]
        if len({sample.label for sample in same}) > 1:
            conflicts.append(same)
            continue
        kept.append(indices[0])
        if len({sample.image for sample in same}) > 1:
            duplicates.append(same)
    usable = [readable[index] for index in kept]
    return Survey(
        [sample for sample, _ in usable], [facts for _, facts in usable], groups[kept],
        depth, duplicates, conflicts, unreadable,
    )  # fmt: skip
