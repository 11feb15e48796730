import cv2
import numpy as np
import pytest

from rakelight.core.errors import ConfigError, DataError
from rakelight.core.images import write_photo
from rakelight.gauge import Measure, Measurement, load_gauge
from rakelight.gauge.calibrating import calibrate
from rakelight.gauge.capability import capability
from rakelight.gauge.picture import annotate
from rakelight.gauge.synthetic import photograph

HEAD = 'calibration = "calibration.json"'


@pytest.fixture
def masters(bench, tmp_path):
    """Washers whose every edge appears 0.4 pixels into the material."""
    lines = ["image,Outer (mm),inner"]
    for number, (outer, inner) in enumerate([(19.95, 12.02), (20.06, 11.97)]):
        write_photo(tmp_path / f"{number}.png", bench.shoot(bench.washer(outer - 0.08, inner + 0.08), number))
        lines.append(f"{number}.png,{outer},{inner}")
    (tmp_path / "masters.csv").write_text("\n".join(lines))
    return tmp_path / "masters.csv"


def test_masters_give_the_scale_and_the_edge_offset(bench, masters):
    path = bench.file(bench.WASHER, HEAD)
    calibrated, gauge = calibrate(path, masters), load_gauge(path)
    assert gauge.version == calibrated.version
    assert gauge.calibration.pixel_size == pytest.approx(0.1, rel=2e-4)
    assert gauge.calibration.edge_offset == pytest.approx(0.4, abs=0.02)
    photo = bench.shoot(bench.washer(20.02 - 0.08, 12.05 + 0.08))
    found = gauge.measure(photo)
    assert (found["outer"].value, found["inner"].value) == pytest.approx((20.02, 12.05), abs=0.003)
    assert 0.003 < found["outer"].uncertainty < 0.03
    assert "calibration is for 320 × 260" in gauge.measure(photo[:-2]).reason


def test_one_known_size_leaves_other_sizes_uncertain(bench, masters):
    masters.write_text("image,outer\n0.png,19.95")
    found = calibrate(bench.file(bench.WASHER, HEAD), masters).measure(masters.with_name("1.png"))
    assert found["outer"].value == pytest.approx(20.06, abs=0.003)
    assert found["outer"].uncertainty < 0.04 < abs(found["inner"].value - 11.97) < found["inner"].uncertainty


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("20.06", "200.6", "Check the table"),
        ("20.06", "0", "above 0"),
        ("1.png", "2.png", "line 3"),
        ("Outer (mm),inner", "a,b", "column"),
    ],
)
def test_a_wrong_table_leaves_the_calibration_as_it_was(bench, masters, old, new, message):
    path = bench.file(bench.WASHER, HEAD)
    version = calibrate(path, masters).version
    masters.write_text(masters.read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        calibrate(path, masters)
    assert load_gauge(path).version == version


def test_calibrating_never_overwrites_another_file(bench, masters):
    path = bench.file(bench.WASHER, 'calibration = "gauge.toml"')
    with pytest.raises(ConfigError, match="not a calibration file"):
        calibrate(path, masters)
    assert "[features]" in path.read_text()


def through_lens(scene, tilt):
    """A 480 × 400 photo of `scene` (x + iy in mm to cover), with barrel distortion and perspective."""
    y, x = (np.indices((1200, 1440), np.float32) - 1) / 3
    seen = x + 1j * y - (245 + 196j)
    ideal = seen * (1 + 0.03 * np.abs(seen / 300) ** 2)
    cover = scene(0.1 * ideal / (1 + tilt * ideal.real / 300)).astype(np.float32)
    return photograph(cv2.resize(cover, (480, 400), interpolation=cv2.INTER_AREA), blur=0.7, noise=1)


@pytest.mark.parametrize("tilt", [0, 0.015])
def test_a_checkerboard_corrects_the_lens(bench, tmp_path, tilt):
    def board(at):
        at = at * np.exp(0.03j) / 3
        return (np.floor(at.real) + np.floor(at.imag)) % 2 * (np.abs(at.real) < 7) * (np.abs(at.imag) < 5)

    def washer(centre):
        return through_lens(lambda at: np.abs(np.abs(at - centre) - 8) < 2, tilt)

    write_photo(tmp_path / "board.png", through_lens(board, tilt))
    plain, path = bench.gauge(bench.WASHER), bench.file(bench.WASHER, HEAD)
    calibrated, gauge = (
        calibrate(path, checkerboards=[tmp_path / "board.png"], squares=(14, 10), square=3),
        load_gauge(path),
    )
    assert gauge.version == calibrated.version
    photo = washer(-9 + 3j)
    found = gauge.measure(photo)
    assert found.verdict == "pass", found.reason
    assert (found["outer"].value, found["inner"].value) == pytest.approx((20, 12), abs=0.01)
    assert found["roundness"].value < 0.03
    assert abs(plain.measure(photo)["outer"].value - 20) > 0.1
    assert annotate(photo, found, gauge).ndim == 3
    lens, points = gauge.calibration.lens, np.array([30 + 40j, 400 + 300j])
    assert lens.distort(lens.correct(points)) == pytest.approx(points, abs=1e-3)
    assert "beyond the area" in gauge.measure(washer(8j)).reason

    write_photo(tmp_path / "master.png", washer(5))
    (tmp_path / "masters.csv").write_text("image,outer,inner\nmaster.png,20.04,11.96")
    refined = calibrate(path, tmp_path / "masters.csv").calibration
    assert refined.lens == lens
    assert refined.edge_offset == pytest.approx(0.2, abs=0.05)
    with pytest.raises(DataError, match="no checkerboard"):
        calibrate(path, checkerboards=[tmp_path / "master.png"], squares=(14, 10), square=3)


def study(values, parts=None, low=4.0, high=16.0):
    rows = [Measurement("", "pass", "", [Measure("d", v, 0, "mm", low, high, "pass", "")]) for v in values]
    return capability(rows, parts)[0]


def test_capability_by_its_textbook_formulas():
    result = study([10, 11, 12, None])
    assert (result.photos, result.errors, result.mean, result.deviation) == (3, 1, 11, 1)
    assert (result.cp, result.cpk, result.repeatability) == (2, 5 / 3, None)
    one_sided = study([10, 11, 12], low=None)
    assert (one_sided.cp, one_sided.cpk) == (None, 5 / 3)
    assert study([10, 10]).cp is None
    assert study([None]).mean is None


def test_repeatability_is_pooled_within_parts():
    result = study([9, 10, 11, 12, 13, 14], parts="aaabbb")
    assert (result.parts, result.repeatability, result.tolerance_used) == (2, 1, 50)
    assert study([9, 10, 11], parts="aaa").cp is None
