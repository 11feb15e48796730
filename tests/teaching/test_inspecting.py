import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import rakelight
from rakelight.core.errors import ModelError
from rakelight.core.images import write_photo
from rakelight.runtime.network import OVERLAP, TILE, run_tiled, spans


def test_good_parts_pass_and_bad_ones_do_not(model, parts):
    metrics = rakelight.evaluate(model, parts / "test").metrics
    assert metrics["balanced_accuracy"] > 0.95
    assert metrics["escapes"]["rate"] == 0
    assert metrics["good_photos_passed"]["rate"] > 0.75


def test_files_bytes_arrays_and_batches_agree(model, plate, tmp_path):
    photo = plate("spot", 500)
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / "钢板 01.png"
    Image.fromarray(np.rot90(photo)).save(path, exif=exif)
    alone = model.predict(photo)
    sources = [
        path,
        str(path),
        path.read_bytes(),
        np.dstack([photo] * 3),
        photo.astype(np.uint16) * 257,
        photo / 255,
    ]
    for result in model.predict([plate("good", 1), *sources])[1:]:
        assert result.scores == pytest.approx(alone.scores, abs=1e-5)
        assert (result.verdict, result.label) == ("fail", "spot")


def test_the_region_covers_the_defect(model, plate):
    photo = cv2.circle(plate("good", 501), (120, 40), 6, 40, -1)
    [region] = model.predict(photo).regions
    x, y, width, height = region.box
    assert x < 120 < x + width < x + 45
    assert y < 40 < y + height < y + 45
    assert 0 < region.area <= width * height


UNKNOWNS = {
    "black": lambda photo: photo // 40,
    "blown out": lambda photo: cv2.add(photo, 150),
    "blurred": lambda photo: cv2.GaussianBlur(photo, (0, 0), 3),
    "empty tray": lambda photo: np.random.default_rng(0).normal(130, 2, photo.shape).astype(np.uint8),
    "another product": lambda photo: np.ascontiguousarray(cv2.resize(photo.T, photo.shape[::-1])),
    "far larger": lambda photo: np.tile(photo, (3, 3)),
    "tiny": lambda photo: photo[:3, :2],
    "unseen bright flake": lambda photo: cv2.rectangle(photo, (60, 60), (72, 70), 230, -1),
    "unseen stain": lambda photo: cv2.subtract(photo, cv2.circle(np.zeros_like(photo), (80, 60), 25, 35, -1)),
}


@pytest.mark.parametrize("name", UNKNOWNS)
def test_unknowns_never_pass(model, plate, name):
    for result in model.predict([UNKNOWNS[name](plate("good", seed)) for seed in range(600, 604)]):
        assert result.verdict in ("review", "fail")
        assert result.label is not None


def test_dimmer_light_and_compression_change_nothing(model, plate):
    def later(label, seed):
        return cv2.imencode(".jpg", (plate(label, seed) * 0.7).astype(np.uint8))[1].tobytes()

    assert sum(model.predict(later("good", seed)).verdict == "pass" for seed in range(700, 710)) >= 7
    assert {model.predict(later("scratch", seed)).label for seed in range(700, 710)} == {"scratch"}


def test_nothing_passes_without_a_good_class(finish_model, finish):
    result = finish_model.predict(finish("cast", 99), heatmap=True)
    assert (result.label, result.verdict) == ("cast", "fail")
    assert 0 <= result.heatmap.grid.min() < result.heatmap.grid.max() <= 1


@pytest.mark.parametrize("length", [32, TILE, TILE + 16, 2448, 4096])
def test_tiles_cover_seams_and_the_remainder(length):
    for tile, own in spans(length):
        assert tile.stop - tile.start <= TILE + 16
        assert own.start - tile.start >= min(own.start, OVERLAP // 2)
        assert tile.stop - own.stop >= min(length - own.stop, OVERLAP // 2)

    def run(tile):
        return {"features": tile.mean((1, 2)), "flaws": tile[:, ::8, ::8], "local": tile.max((1, 2))}

    tensor = np.random.default_rng(0).random((1, 800, length), np.float32)
    tensor[0, 792, -8] = 2
    outputs = run_tiled(run, tensor)
    assert (outputs["flaws"] == tensor[:, ::8, ::8]).all()
    assert outputs["local"] == 2


@pytest.mark.parametrize(
    ("pattern", "change", "cause"),
    [
        ("*.onnx", lambda data: data[:-9], "checksum"),
        ("*.npz", lambda data: data[::-1], "checksum"),
        ("manifest.json", lambda data: data[:200], "damaged"),
        ("manifest.json", lambda data: data.replace(b'"spot"\n', b'"spot", "dent"\n', 1), "labels"),
        ("manifest.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 2'), "newer"),
    ],
)
def test_damaged_and_newer_models_are_refused(model_path, tmp_path, pattern, change, cause):
    copy = shutil.copytree(model_path, tmp_path / "copy")
    [file] = copy.glob(pattern)
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(ModelError, match=cause):
        rakelight.load(copy)


def test_a_model_stored_in_format_1_gives_the_answers_it_gave_then():
    folder = Path(__file__).parent / "format-1"
    model = rakelight.load(folder / "model")
    for row in json.loads((folder / "answers.json").read_text()):
        result = model.predict(folder / row["image"])
        assert (result.verdict, result.label) == (row["verdict"], row["label"])
        assert result.scores == pytest.approx(row["scores"], abs=1e-3)


def test_the_command_predicts_without_torch_and_goes_on_after_a_bad_file(model_path, plate, tmp_path):
    write_photo(tmp_path / "in" / "a 划痕.png", plate("scratch", 1))
    (tmp_path / "in" / "b.png").write_bytes(b"")
    write_photo(tmp_path / "in" / "c.png", plate("good", 1))
    program = "import sys; sys.modules['torch'] = None; from rakelight.cli.app import main; main()"
    arguments = ["predict", model_path, tmp_path / "in", "--format", "jsonl", "--heatmaps", tmp_path / "maps"]
    run = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, encoding="utf-8")
    rows = [json.loads(line) for line in run.stdout.splitlines()]
    assert [row["verdict"] for row in rows] == ["fail", "error", "pass"]
    assert rows[0]["image"].endswith("a 划痕.png")
    assert run.returncode == 1
    assert sorted(path.name for path in (tmp_path / "maps").iterdir()) == ["00001-a 划痕.jpg", "00003-c.jpg"]

    arguments = ["train", tmp_path, "--out", tmp_path / "m"]
    run = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, encoding="utf-8")
    assert 'pip install ".[train]"' in run.stderr
