import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from rakelight.core.errors import ConfigError
from rakelight.core.grades import parse_bands
from rakelight.core.images import read_photo
from rakelight.data.dataset import read_dataset
from rakelight.data.photos import list_photos
from rakelight.data.samples import CLASSES, blocks, render, write_samples


@pytest.mark.parametrize("kind", CLASSES)
def test_a_seed_names_one_photo_and_the_lights_differ(kind):
    label = CLASSES[kind][1]
    a, b, c = (render(kind, label, 1, light, 96) for light in "ABC")
    assert (a.dtype, a.shape[1]) == (np.uint8, 96)
    assert (a == render(kind, label, 1, "A", 96)).all()
    assert (a != render(kind, label, 2, "A", 96)).any()
    assert b.mean() < 0.85 * a.mean()
    assert c[:, 48:].mean() > 1.5 * c[:, :48].mean()


@pytest.mark.parametrize("kind", CLASSES)
def test_mean_brightness_gives_no_class_away(kind):
    labels = CLASSES[kind]
    if kind == "blocks":
        photos = [
            blocks.mill(label, 0).crops(shot, "A", count=1)[0] for shot in range(25) for label in labels
        ]
    else:
        photos = [render(kind, label, seed, size=64) for seed in range(60) for label in labels]
    means, classes = np.mean(photos, (1, 2))[:, None], np.arange(len(photos)) % len(labels)
    assert cross_val_score(GaussianNB(), means, classes).mean() < 1 / len(labels) + 0.12


def test_ra_comes_from_the_height_map_and_rises_with_the_feed():
    milled = [blocks.mill(label, 3) for label in blocks.CLASSES]
    assert [parse_bands("rl").grade(block.ra) for block in milled] == list(blocks.CLASSES)
    assert [block.feed for block in milled] == sorted(block.feed for block in milled)
    x, y = np.meshgrid(np.arange(5, 55, 0.01, np.float32), np.arange(5, 35, 2, np.float32))
    for block in milled:
        heights = block.heights(x, y)
        assert abs(heights - heights.mean()).mean() == pytest.approx(block.ra, rel=0.04)


def test_blocks_have_the_papers_crops_and_split():
    assert [crop.shape for crop in blocks.mill("RL3", 0).crops(0, "C")] == [(450, 466)] * 6


def test_thirty_blocks_make_tasks_that_share_no_block(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks.Block, "crops", lambda *_: [np.zeros((8, 8), np.uint8)])
    write_samples("blocks", tmp_path, count=1)
    assert len(list((tmp_path / "relit").glob("*.train.csv"))) == 6
    sets = [read_dataset(tmp_path / "relit" / f"A-to-C.{role}.csv") for role in ("train", "labelled", "test")]
    parts = [{sample.part for sample in samples} for samples in sets]
    assert [len(names) for names in parts] == [20, 5, 5]
    assert len(set.union(*parts)) == 30
    assert [{sample.light for sample in samples} for samples in sets] == [{"A"}, {"C"}, {"C"}]
    assert all(parse_bands("rl").grade(sample.value) == sample.label for sample in sets[0])
    unlabelled = tmp_path / "relit" / "A-to-C.unlabelled.csv"
    assert list_photos(unlabelled) == [sample.image for sample in sets[1]]
    assert "label" not in unlabelled.read_text("utf-8")


def test_defective_test_photos_come_with_masks(tmp_path):
    train, test = map(read_dataset, write_samples("yarn", tmp_path, count=5, size=64))
    assert (len(train), len(test)) == (16, 4)
    assert {sample.label for sample in test if sample.mask and read_photo(sample.mask).any()} == set(
        CLASSES["yarn"][1:]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("gear", "good", 0), "gears"),
        (("gears", "scratch", 0), "scratched"),
        (("gears", "good", 0, "D"), "A, B, C"),
    ],
)
def test_unknown_names_are_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        render(*arguments)
