import shutil
import socket
import tracemalloc
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import rakelight
from rakelight.core import progress
from rakelight.core.errors import ConfigError, DataError, ModelError
from rakelight.core.images import read_photo
from rakelight.data.survey import survey
from rakelight.training import backbones
from rakelight.training.export import check_export, export
from rakelight.training.methods.auto.ridge import Ridge
from rakelight.training.methods.auto.route import EFFORTS

BACKBONE = EFFORTS["normal"].backbone


def test_it_trains_offline_from_a_weights_file_and_a_seed_repeats(
    finishes, finish_model, tmp_path, monkeypatch
):
    save_file(backbones.pretrained(BACKBONE, None).state_dict(), tmp_path / "权重.safetensors")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("training used the network"))
    again = rakelight.train(
        finishes, tmp_path / "模型", effort="quick", weights=tmp_path / "权重.safetensors"
    )
    photo = finishes[0].image
    assert again.predict(photo).scores == pytest.approx(finish_model.predict(photo).scores, abs=1e-6)


def test_a_failed_download_is_an_error_that_names_the_way_out(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(ConfigError, match="--weights"):
        backbones.pretrained(BACKBONE, None)


def test_an_export_that_disagrees_is_refused(finishes, finish_model):
    preprocessing, photos = finish_model.manifest.preprocessing, [sample.image for sample in finishes]
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    onnx = export(network, preprocessing)
    assert check_export(network, onnx, preprocessing, np.eye(2), photos) < 1e-4
    network[0].bias.data += 0.1
    with pytest.raises(ModelError, match="disagrees"):
        check_export(network, onnx, preprocessing, np.eye(2), photos)


def test_both_routes_record_that_their_export_agreed(model, finish_model):
    for taught in (model, finish_model):
        assert taught.manifest.provenance.details["export_difference"] < 0.01


def test_an_interrupted_write_keeps_the_old_model(model, finish_model, tmp_path, monkeypatch):
    from rakelight.runtime.folder import write_model

    folder = shutil.copytree(model.path, tmp_path / "live")
    rename = Path.replace

    def cut_short(source, target):
        if target.name == "manifest.json":
            raise KeyboardInterrupt
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", cut_short)
        write_model(folder, finish_model.stored)
    assert rakelight.load(folder).version == model.version
    write_model(folder, finish_model.stored)
    assert rakelight.load(folder).version == finish_model.version
    assert len(list(folder.iterdir())) == 3


def test_a_folder_of_other_files_is_not_written_into(finishes):
    with pytest.raises(ModelError, match="not a model"):
        rakelight.train(finishes, finishes[0].image.parent)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"good": "bushed"}, "Did you mean 'brushed'"),
        ({"method": "deep-corral"}, "Did you mean 'deep-coral'"),
        ({"max_escapes": 2}, "max_escapes"),
        ({"tolerance": "1:2"}, "'value' column"),
        ({"region": "0,0,500,500"}, "outside"),
        ({"colour": "red"}, "unknown key"),
    ],
)
def test_wrong_settings_are_named(finishes, tmp_path, choices, cause):
    with pytest.raises(rakelight.RakelightError, match=cause):
        rakelight.train(finishes, tmp_path / "m", **choices)
    assert not (tmp_path / "m").exists()


def test_one_class_must_be_the_good_one(finishes, tmp_path):
    with pytest.raises(DataError, match="--good"):
        rakelight.train(finishes[:6], tmp_path)


def test_one_photo_a_class_trains_and_admits_that_it_cannot_tell(finishes, tmp_path, capsys):
    model = rakelight.train(finishes[::6], tmp_path, effort="quick")
    assert "Too few parts to tell" in capsys.readouterr().err
    assert model.predict(finishes[1].image).label == "brushed"


def test_a_12_bit_model_keeps_its_white_level(finishes, shoot, tmp_path):
    def twelve(sample):
        return (read_photo(sample.image) / 255 * 4095).round().astype(np.uint16)

    model = rakelight.train(
        shoot((twelve(s), {"label": s.label}) for s in finishes[::3]), tmp_path, effort="quick"
    )
    assert model.predict(twelve(finishes[1])).scores == model.predict(finishes[1].image).scores
    assert "bit depth" in model.predict(twelve(finishes[1]) // 4).reason


def test_checking_photos_holds_few_at_once_and_shows_progress(shoot, monkeypatch, capsys):
    [sample] = shoot([(np.full((1000, 1000), 9, np.uint8), {"label": "good"})])
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr("rakelight.core.parallel.cores", lambda: 2)
    tracemalloc.start()
    survey([replace(sample, part=str(number)) for number in range(100)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6
    assert "50 of 100" in capsys.readouterr().err


def test_a_large_set_is_thinned_but_keeps_its_rare_class(finishes, tmp_path, monkeypatch):
    monkeypatch.setitem(EFFORTS, "quick", replace(EFFORTS["quick"], photos=8, views=8))
    model = rakelight.train(finishes[:14], tmp_path, effort="quick")
    counts = model.manifest.provenance.expected["confusion"]["counts"]
    assert sorted(map(sum, counts)) == [2, 3, 3]


def test_good_parts_alone_give_a_usable_threshold(shoot, plate, tmp_path):
    good = shoot((plate("good", seed), {"label": "OK"}) for seed in range(40))
    model = rakelight.train(good, tmp_path, effort="quick")
    unseen = model.predict([plate("good", seed) for seed in range(100, 160)])
    assert np.mean([result.verdict == "fail" for result in unseen]) <= 0.15
    assert np.mean([result.verdict == "pass" for result in unseen]) >= 0.75
    assert {model.predict(plate(label, 1)).verdict for label in ("spot", "scratch")} == {"fail"}


def test_a_defect_left_out_of_training_never_passes_inside_the_region(shoot, plate, tmp_path):
    def on_a_tray(label, seed):
        """The plate, amid clutter that differs in every photo."""
        tray = np.random.default_rng(seed).integers(0, 255, (160, 240), np.uint8)
        tray[16:144, 48:208] = plate(label, seed)
        return tray

    kinds = ["good"] * 20 + ["spot"] * 8
    taught = shoot((on_a_tray(label, seed), {"label": label}) for seed, label in enumerate(kinds))
    model = rakelight.train(taught, tmp_path, effort="quick", region="48,16,160,128")
    good, scratched = (model.predict([on_a_tray(k, s) for s in range(100, 112)]) for k in ("good", "scratch"))
    assert sum(result.verdict == "pass" for result in good) >= 8
    assert {result.verdict for result in scratched} <= {"review", "fail"}
    assert "outside" in model.predict(plate("good", 1)).reason


def test_small_defects_on_seams_and_in_corners_of_big_photos(shoot, plate, tmp_path):
    size = (1700, 200)

    def dotted(seed, centre):
        mask = cv2.circle(np.zeros(size[::-1], np.uint8), centre, 4, 255, -1)
        return np.where(mask, np.uint8(50), plate("good", seed, size)), mask

    shots = [dotted(seed, (150 * seed + 40, 20 * seed + 20)) for seed in range(8)]
    masks = shoot((mask, {}) for _, mask in shots)
    bad = shoot(
        (photo, {"label": "pit", "mask": m.image}) for (photo, _), m in zip(shots, masks, strict=True)
    )
    good = shoot((plate("good", seed, size), {"label": "good"}) for seed in range(10, 18))
    model = rakelight.train(good + bad, tmp_path, effort="quick", epochs=3)
    for centre in ((560, 100), (1136, 90), (1693, 193), (6, 6)):
        result = model.predict(dotted(50, centre)[0])
        x, y, width, height = result.regions[0].box
        assert result.verdict != "pass"
        assert x - 8 <= centre[0] <= x + width + 8
        assert y - 8 <= centre[1] <= y + height + 8


def test_roughness_with_interval_grade_and_tolerance(shoot, finish, tmp_path):
    random = np.random.default_rng(0)

    def measured(seeds):
        values = np.exp(random.uniform(0, np.log(4), len(seeds)))
        readings = values * random.lognormal(0, 0.05, len(seeds))
        return shoot(
            (finish("blasted", s, 6 * v), {"value": r})
            for s, v, r in zip(seeds, values, readings, strict=True)
        )

    model = rakelight.train(measured(range(50)), tmp_path, effort="quick", bands="rl", tolerance=":2.5")
    metrics = rakelight.evaluate(model, measured(range(100, 160))).metrics
    assert metrics["mae"] < 0.2
    assert metrics["coverage"]["rate"] > 0.8
    assert min(metrics["r2"], metrics["weighted_kappa"]) > 0.85
    fine, close, rough = model.predict([finish("blasted", 200, 6 * value) for value in (1.6, 2.5, 3.4)])
    assert [fine.verdict, close.verdict, rough.verdict] == ["pass", "review", "fail"]
    assert (fine.grade, rough.grade) == ("RL2", "RL5")
    assert close.interval[0] < 2.5 < close.interval[1]


@pytest.mark.parametrize("columns", [5, 60])
def test_ridge_leaves_parts_out_as_a_refit_would(columns):
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(30, columns)).astype(np.float32), random.normal(size=(30, 2))
    groups, weights = np.arange(30) // 3, random.uniform(0.5, 2, 30).astype(np.float32)
    ridge = Ridge(features, groups, weights)
    linear = ridge.fit(targets, 0.5)
    rows, rest = ridge.rows.astype(float), groups != 4
    mean = np.average(targets, axis=0, weights=weights)
    normal = rows[rest].T @ rows[rest] + 0.5 * np.eye(columns + 1)
    refit = np.linalg.solve(normal, rows[rest].T @ ((targets - mean) * ridge.roots)[rest])
    assert linear.held_outputs[~rest] == pytest.approx((rows @ refit / ridge.roots + mean)[~rest], abs=2e-3)
