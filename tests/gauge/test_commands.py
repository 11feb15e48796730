import csv
import io
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from rakelight.cli.measure import app
from rakelight.core.errors import ConfigError
from rakelight.core.images import read_photo, write_photo
from rakelight.gauge.synthetic import disc, photograph

EXAMPLE = Path(__file__).parents[2] / "examples" / "washer"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_edges_as_csv_with_an_overlay(tmp_path):
    photo, overlay = tmp_path / "圆.png", tmp_path / "overlay.png"
    write_photo(photo, photograph(disc((80, 60), 40.25 + 30.5j, 20)).astype(np.uint16) * 257)
    points = rows(run("edges", photo, "--format", "csv", "--overlay", overlay))
    assert list(points[0]) == ["x", "y", "nx", "ny", "curvature"]
    radii = [np.hypot(float(point["x"]) - 40.25, float(point["y"]) - 30.5) for point in points]
    assert radii == pytest.approx([20] * len(points), abs=0.02)
    assert (read_photo(overlay) == (255, 0, 0)).all(axis=2).sum() > len(points)
    assert float(rows(run("edges", photo, "--format", "csv", "--intensities"))[0]["dark"]) == 30 * 257
    with pytest.raises(ConfigError, match="replace the photo"):
        run("edges", photo, "--overlay", photo)


def test_the_washer_example(tmp_path, monkeypatch):
    gauge, photos = shutil.copy(EXAMPLE / "washer.toml", tmp_path), tmp_path / "photos"
    monkeypatch.setattr(sys, "argv", ["make_photos.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLE / "make_photos.py"))
    assert "Pixel size: 0.05000" in run("calibrate", gauge, "--masters", photos / "masters.csv").stdout

    (photos / "parts" / "empty.png").touch()
    result = run("gauge", gauge, photos / "parts", "--format", "jsonl", "--pictures", tmp_path / "pictures")
    verdicts = {
        Path(row["image"]).stem: row["verdict"] for row in map(json.loads, result.stdout.splitlines())
    }
    failing = dict.fromkeys(["chipped", "off-centre", "oversize"], "fail")
    assert verdicts == {"good": "pass", "empty": "error", "unpunched": "error"} | failing
    assert result.exit_code == 1
    assert len(list((tmp_path / "pictures").iterdir())) == 6

    result = run("gauge", gauge, photos / "parts" / "oversize.png", "--format", "csv")
    assert float(rows(result)[0]["outer_diameter"]) == pytest.approx(23.76, abs=0.002)
    assert (rows(result)[0]["outer_diameter_verdict"], result.exit_code) == ("fail", 0)
    assert "inner_roundness" in run("gauge", gauge, photos / "parts" / "good.png").stdout

    outer = rows(run("capability", gauge, photos / "study.csv", "--format", "csv"))[0]
    assert (outer["photos"], outer["parts"]) == ("10", "5")
    assert float(outer["repeatability"]) < 0.001 < float(outer["deviation"])
    assert 1 < float(outer["cpk"]) <= float(outer["cp"])


def test_gauging_imports_nothing_heavy():
    code = (
        "import sys, rakelight.gauge.picture, rakelight.gauge.calibrating\n"
        "print(*{'scipy', 'matplotlib', 'torch', 'sklearn', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
