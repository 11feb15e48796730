import json

import numpy as np
import pytest

from rakelight.core.errors import ConfigError
from rakelight.core.images import encode_photo
from rakelight.gauge import load_gauge
from rakelight.gauge.picture import annotate
from rakelight.gauge.synthetic import disc, half_plane, photograph, polygon

CENTRE = 150.3 + 128.6j


def values(measurement):
    return {measure.name: measure.value for measure in measurement.measures}


@pytest.mark.parametrize("centre", [CENTRE, 110.9 + 112.2j, 208.5 + 148j])
def test_a_washer_is_measured_wherever_it_lies(bench, centre):
    found = bench.gauge(bench.WASHER).measure(bench.shoot(bench.washer(20.03, 11.96, centre, 0.02)))
    assert found.verdict == "pass"
    assert found["roundness"].value < 0.015
    for name, truth in {"outer": 20.03, "inner": 11.96, "concentricity": 0.04}.items():
        assert found[name].value == pytest.approx(truth, abs=0.004)


@pytest.mark.parametrize("degrees", [0, 17, 45, 90, 133, 180, 222, 271, 338])
def test_a_plate_is_measured_at_any_angle(bench, degrees):
    found = bench.gauge(bench.PLATE).measure(bench.shoot(bench.plate(degrees, height=10.04)))
    assert found.verdict == "pass", found.reason
    for name, truth in {"width": 10.04, "pitch": np.hypot(9, 3), "inset": 4, "pin": 2}.items():
        assert found[name].value == pytest.approx(truth, abs=0.01)
    assert found["square"].value == pytest.approx(90, abs=0.05)
    assert found["taper"].value == pytest.approx(np.degrees(np.arctan(0.4)), abs=0.05)


def test_a_mirrored_part_passes_only_where_either_face_is_allowed(bench):
    photo = bench.shoot(bench.plate(70, mirrored=True))
    assert bench.gauge(bench.PLATE).measure(photo).verdict == "error"
    assert bench.gauge("either_face = true" + bench.PLATE).measure(photo).verdict == "pass"


def test_a_bright_part_on_a_dark_ground(bench):
    photo = bench.shoot(1 - bench.washer())
    assert bench.gauge('part = "bright"' + bench.WASHER).measure(photo).verdict == "pass"
    assert bench.gauge(bench.WASHER).measure(photo).verdict == "error"


@pytest.mark.parametrize("degrees", [0, 100, 250])
def test_a_shaft_with_a_flat(bench, degrees):
    gauge = bench.gauge("""
        features.round = { type = "circle", diameter = 20, arc = [-53.13, 233.13] }
        features.flat = { type = "line", start = [-6, -8], end = [6, -8] }
        measures.diameter = { type = "diameter", of = "round", low = 19.9, high = 20.1 }
        measures.flat = { type = "distance", of = ["round", "flat"], low = 7.9, high = 8.1 }
    """)
    way = np.exp(1j * np.radians(degrees))
    cover = bench.washer(inner=0) * half_plane(bench.SIZE, CENTRE + 80.3 * way, way)
    assert values(gauge.measure(bench.shoot(cover))) == pytest.approx(
        {"diameter": 20, "flat": 8.03}, abs=0.005
    )


def test_a_strip_that_runs_off_the_photo(bench):
    gauge = bench.gauge("""
        whole = false
        features.one = { type = "line", start = [0, 0], end = [15, 0] }
        features.other = { type = "line", start = [0, 3], end = [15, 3] }
        measures.width = { type = "width", of = ["one", "other"], low = 2.9, high = 3.1 }
    """)
    for way in (1j, np.exp(1.2j)):
        cover = half_plane(bench.SIZE, CENTRE + 30.4 * way, way) - half_plane(bench.SIZE, CENTRE, way)
        assert gauge.measure(bench.shoot(cover))["width"].value == pytest.approx(3.04, abs=0.005)


def test_dust_burrs_and_a_neighbour_change_nothing(bench):
    cover = np.maximum(bench.washer(), disc(bench.SIZE, 370 + 130j, 100))
    for radius, angle, size in [(100, 0.3, 4), (101, 2, 3), (100, 4, 4), (60, 1, 4), (59, 5, 3), (115, 1, 5)]:
        cover = np.maximum(cover, disc(bench.SIZE, CENTRE + radius * np.exp(1j * angle), size))
    found = bench.gauge(bench.WASHER).measure(bench.shoot(cover))
    assert found.verdict == "pass", found.reason
    assert (found["outer"].value, found["inner"].value) == pytest.approx((20, 12), abs=0.004)
    assert found["roundness"].value < 0.03


@pytest.mark.parametrize("size", [3, 6, 15, 30])
def test_a_chip_never_passes(bench, size):
    cover = bench.washer() * (1 - disc(bench.SIZE, CENTRE + 100 * np.exp(0.8j), size))
    assert bench.gauge(bench.WASHER).measure(bench.shoot(cover)).verdict in ("fail", "error")


@pytest.mark.parametrize("angle", [0, 0.5, 0.8])
def test_a_narrow_deep_notch_never_passes(bench, angle):
    corners = [CENTRE + np.exp(1j * angle) * p for p in (75 - 3j, 110 - 3j, 110 + 3j, 75 + 3j)]
    cover = bench.washer() * (1 - polygon(bench.SIZE, corners))
    assert bench.gauge(bench.WASHER).measure(bench.shoot(cover)).verdict in ("fail", "error")


def test_an_oval_has_its_roundness(bench):
    y, x = np.indices(bench.SIZE[::-1])
    spokes = x + 1j * y - CENTRE
    oval = (100.5 + np.cos(2 * np.angle(spokes)) - np.abs(spokes)).clip(0, 1)
    found = bench.gauge(bench.WASHER).measure(bench.shoot(oval - disc(bench.SIZE, CENTRE, 60)))
    assert (found["roundness"].value, found["outer"].value) == pytest.approx((0.2, 20), abs=0.01)
    assert (found["roundness"].verdict, found["outer"].verdict) == ("fail", "pass")


@pytest.mark.parametrize(
    ("outer", "verdict"), [(19.7, "fail"), (19.89, "review"), (20, "pass"), (20.09, "review"), (20.3, "fail")]
)
def test_the_verdict_allows_for_the_uncertainty(bench, outer, verdict):
    found = bench.gauge(bench.WASHER).measure(bench.shoot(bench.washer(outer)))
    assert found.verdict == found["outer"].verdict == verdict
    assert verdict == "pass" or found.reason.startswith("outer ")


def test_an_angles_uncertainty_covers_its_scatter(bench):
    gauge, cover = bench.gauge(bench.PLATE), bench.plate(31)
    found = [gauge.measure(photograph(cover, noise=6, seed=seed))["square"] for seed in range(25)]
    ratio = np.mean([m.uncertainty for m in found]) / 2 / np.std([m.value for m in found])
    assert 0.7 < ratio < 2


def test_a_missing_feature_is_an_error_and_never_a_number(bench):
    found = bench.gauge(bench.WASHER).measure(bench.shoot(bench.washer(inner=0)))
    assert found.verdict == "error"
    assert "'bore' was not found" in found.reason
    assert [(m.verdict, m.value is None) for m in found.measures] == [("pass", False), ("error", True)] * 2
    json.dumps(found.to_dict(), allow_nan=False)
    assert bench.gauge(bench.PLATE).measure(bench.shoot(bench.plate(40, small_at=None)))["pin"].value is None


def test_a_feature_with_no_measure_must_still_be_there(bench):
    gauge = bench.gauge(bench.WASHER.partition("inner =")[0])
    assert gauge.measure(bench.shoot(bench.washer(inner=0))).verdict == "error"


def test_bad_photos_give_errors_with_their_reasons(bench, tmp_path):
    gauge, good = bench.gauge(bench.WASHER), bench.shoot(bench.washer())
    cases = [
        (bench.shoot(np.zeros(bench.SIZE[::-1])), "no part in view"),
        (np.zeros((1, 1), np.uint8), "no part in view"),
        (bench.shoot(bench.washer(3, 1)), "no part in view"),
        (bench.shoot(bench.washer(centre=95 + 128j)), "runs off the photo"),
        (np.hstack([good, good]), "2 parts"),
        (bench.shoot(bench.plate()), "not found"),
        (bench.shoot(bench.washer(23, 14)), "not found"),
        (encode_photo(good)[:2000], "damaged"),
        (tmp_path / "absent.png", "no such file"),
    ]
    for photo, reason in cases:
        found = gauge.measure(photo)
        assert found.verdict == "error"
        assert reason in found.reason
        assert set(values(found).values()) == {None}


def test_random_pictures_never_pass_or_raise(bench):
    random = np.random.default_rng(0)
    gauges = [
        bench.gauge(head + text) for head in ("", "whole = false") for text in (bench.WASHER, bench.PLATE)
    ]
    for _ in range(25):
        cells = random.integers(0, 256, random.integers(1, 12, 2), np.uint8)
        photo = np.pad(np.kron(cells, np.ones(random.integers(1, 40, 2), np.uint8)), 9, constant_values=255)
        for gauge in gauges:
            found = gauge.measure(photo)
            assert found.verdict == "error"
    assert annotate(photo, found, gauge).ndim == 3


def test_threads_and_bit_depths_give_the_same_result(bench):
    gauge, photo = bench.gauge(bench.WASHER), bench.shoot(bench.washer())
    copies = [photo, encode_photo(photo), photo.astype(np.uint16) * 16, np.dstack([photo] * 3), photo / 255]
    for found in gauge.stream(copies * 2):
        assert values(found) == pytest.approx(values(gauge.measure(photo)), abs=1e-3)


def test_the_version_follows_tolerances_but_not_comments(bench):
    version = bench.gauge(bench.WASHER).version
    assert bench.gauge("# a note" + bench.WASHER).version == version
    assert bench.gauge(bench.WASHER.replace("20.1", "20.2")).version != version


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('of = "bore"', 'of = "bor"', "Did you mean 'bore'"),
        (", high = 0.08", "", "give 'low', 'high' or both"),
        ("low = 19.9", "low = 21", "must be below"),
        ("low = 19.9", "lo = 19.9", "unknown key"),
        ("low = 19.9", "low = nan", "finite"),
        ('["rim", "bore"]', '["rim", "rim"]', "two different circles"),
        ('"concentricity"', '"width"', "two different lines"),
        (", diameter = 12", "", "needs a 'diameter'"),
        ("outer =", "verdict =", "choose another"),
    ],
)
def test_a_wrong_gauge_file_is_refused_with_the_cause(bench, old, new, message):
    with pytest.raises(ConfigError, match=message):
        bench.gauge(bench.WASHER.replace(old, new))


def test_a_gauge_with_no_scale_is_refused(bench):
    with pytest.raises(ConfigError, match="pixel_size"):
        load_gauge(bench.file(bench.WASHER, head=""))
    with pytest.raises(ConfigError, match="rakelight calibrate"):
        load_gauge(bench.file(bench.WASHER, head='pixel_size = 0.1\ncalibration = "absent.json"'))


def test_parts_that_touch_are_not_passed_on_the_strength_of_one(bench):
    size = (520, 260)
    good = disc(size, 150 + 130j, 100) - disc(size, 150 + 130j, 60)
    bad = disc(size, 349 + 130j, 101) - disc(size, 349 + 130j, 60)
    found = bench.gauge(bench.WASHER).measure(bench.shoot(np.maximum(good, bad)))
    assert (found.verdict, "two places" in found.reason) == ("error", True)


@pytest.mark.parametrize("length", [40, 50, 85])
def test_long_upright_edges_are_both_found(bench, length):
    gauge = bench.gauge(f"""
        features.one = {{ type = "line", start = [0, 0], end = [{length}, 0] }}
        features.other = {{ type = "line", start = [0, 2], end = [{length}, 2] }}
        measures.width = {{ type = "width", of = ["one", "other"], low = 1.9, high = 2.1 }}
    """)
    end = 20j + 10j * length
    photo = photograph(polygon((100, 900), [40.2 + 20j, 60.5 + 20j, 60.5 + end, 40.2 + end]))
    assert gauge.measure(photo)["width"].value == pytest.approx(2.03, abs=0.002)


def test_a_hidden_stretch_of_edge_is_an_error(bench):
    cover = np.maximum(bench.washer(), disc(bench.SIZE, CENTRE + 100, 25))
    found = bench.gauge(bench.WASHER).measure(bench.shoot(cover))
    assert (found["outer"].value, found["inner"].verdict) == (None, "pass")
    assert "missing or hidden" in found.reason
