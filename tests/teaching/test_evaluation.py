import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

import rakelight
from rakelight.core.errors import ConfigError
from rakelight.core.grades import parse_bands
from rakelight.data.dataset import read_dataset
from rakelight.evaluation.metrics import parts_to_prove, rate
from rakelight.training.calibration import thresholds, upper_limit


def test_a_missing_class_shifts_no_label(model, parts):
    spots = [sample for sample in read_dataset(parts / "test") if sample.label == "spot"]
    evaluation = rakelight.evaluate(model, spots)
    assert evaluation.metrics["recall"] == {"spot": 1}
    assert not evaluation.warnings


def test_it_warns_of_training_photos_under_any_name(model, parts, tmp_path):
    sample = read_dataset(parts / "train")[0]
    (tmp_path / "copy.png").write_bytes(sample.image.read_bytes())
    [warning] = rakelight.evaluate(model, [replace(sample, image=tmp_path / "copy.png")]).warnings
    assert "in training" in warning


def test_the_worst_photo_decides_and_an_unread_one_is_a_mistake(model, parts):
    samples = read_dataset(parts / "train")
    good, spot = replace(samples[0], part="p"), replace(samples[-1], part="p")
    metrics = rakelight.evaluate(model, [good, spot, replace(samples[1], image=parts / "gone.png")]).metrics
    assert (metrics["parts"], metrics["errors"], metrics["accuracy"]) == (2, 1, pytest.approx(2 / 3))
    assert (metrics["escapes"]["parts"], metrics["escapes"]["rate"]) == (1, 0)


def test_the_report_is_one_page_in_which_text_stays_text(model, parts, tmp_path):
    samples = read_dataset(parts / "test")[::4]
    samples[0] = replace(samples[0], label="<script>$x^$")
    page = rakelight.evaluate(model, samples).report(tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    sources = re.findall(r'(?:src|href)="(.{10})', page)
    assert set(sources) == {"data:image"}
    assert len(sources) == 4 + 2 * len(samples)


def test_bounds_count_parts_not_photos():
    none_missed = rate(np.zeros(43 * 6), np.arange(43).repeat(6))
    assert none_missed.high == pytest.approx(0.067, abs=0.001)
    assert parts_to_prove(0.02, none_missed) == 149 - 43
    three = rate(np.arange(50) < 3, np.arange(50))
    assert (three.low, three.high) == pytest.approx(binomtest(3, 50).proportion_ci(0.9))


def test_thresholds_keep_to_their_rates():
    random = np.random.default_rng(0)
    bad = np.arange(2000) < 1000
    scores = np.where(bad, random.beta(3, 2, 2000), random.beta(2, 3, 2000))
    cuts = thresholds(scores, bad, np.arange(2000), 0.02, 0.05)
    assert np.mean(scores[bad] < cuts.pass_below) == pytest.approx(0.0195, abs=0.001)
    assert np.mean(scores[~bad] >= cuts.fail_from) == pytest.approx(0.049, abs=0.0015)
    assert thresholds(scores[~bad], bad[~bad], np.arange(1000), 0.02, 0.05).pass_below == 0


def test_the_pass_threshold_rises_as_far_as_good_parts_need_and_escapes_allow():
    bad, parts = np.arange(200) < 100, np.arange(200)
    overlapping = np.concatenate([np.linspace(0.3, 1, 100), np.linspace(0, 0.6, 100)])
    cuts = [thresholds(overlapping, bad, parts, rate, 0.05).pass_below for rate in (0.025, 0.105)]
    assert cuts == [overlapping[2], overlapping[10]]
    assert thresholds(np.where(bad, 0.99, 0.01), bad, parts, 0.02, 0.05).pass_below == 0.25


@pytest.mark.parametrize("parts", [5, 19, 100])
def test_the_overkill_limit_holds_for_new_parts(parts):
    draws = np.random.default_rng(0).normal(size=(3000, parts + 1))
    assert 0.025 < np.mean([row[-1] > upper_limit(row[:-1], 0.05) for row in draws]) < 0.062


def test_bands():
    assert [parse_bands("rl").grade(value) for value in (0.9, 1.4, 3.69)] == ["below RL1", "RL2", "RL5"]
    assert [parse_bands("ISO").grade(value) for value in (0.8, 0.81, 60)] == ["N6", "N7", "above N12"]
    assert parse_bands("fine;1,6;rough").grade(1.7) == "rough"
    with pytest.raises(ConfigError, match="rising"):
        parse_bands("3,2")
