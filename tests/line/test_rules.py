import re
from dataclasses import replace
from pathlib import Path

import pytest
from line.rig import GRADED, ONE_VIEW, TWO_VIEWS, photo

from rakelight.core.errors import ConfigError
from rakelight.line.records import Shot
from rakelight.line.rules import Grader, Rule, findings


@pytest.mark.parametrize(
    ("answer", "verdict", "grade", "rule"),
    [
        ({}, "pass", "AA", None),
        ({"label": "spot", "areas": [50]}, "pass", "A", "a small spot"),
        ({"label": "spot", "areas": [9, 9, 9]}, "pass", "B", "several spots"),
        ({"label": "spot", "areas": [9, 51]}, "fail", "reject", None),
        ({"label": "spot"}, "fail", "reject", None),  # of unknown size
        ({"label": "scratch", "areas": [20]}, "fail", "C", "a short scratch"),
        ({"label": "spot", "areas": [9], "sure": 60}, "review", None, None),
        ({"label": "spot", "areas": [9], "verdict": "review"}, "review", None, None),
        ({"label": "good", "areas": [9], "verdict": "fail"}, "fail", "reject", None),
    ],
)
def test_defects_are_graded_and_the_rule_is_named(start, answer, verdict, grade, rule):
    record = start(ONE_VIEW + GRADED).inspect(photo(**answer))
    assert (record.verdict, record.grade, record.rule) == (verdict, grade, rule)
    assert record.downgraded == (grade not in ("AA", None))


def test_defects_add_up_over_views_and_a_concession_hides_no_doubt(start):
    station = start(TWO_VIEWS + GRADED)
    spots = {"top": photo("spot", areas=[9, 9]), "side": photo("spot", areas=[9])}
    assert station.inspect_part(spots).grade == "B"
    assert station.inspect_part(spots | {"side": photo(verdict="review")}).verdict == "review"
    assert station.inspect_part(spots | {"side": photo("scratch", areas=[200])}).grade == "reject"


MEASURED = Grader(
    ["A", "B", "rework", "scrap"],
    2,
    [
        Rule(name="rough", measure="value", above=1.6, grade="B"),
        Rule(name="large", measure="outer", above=10.02, grade="B"),
        Rule(name="small bore", measure="bore", out_of_tolerance=True, below=5, grade="rework"),
    ],
)


def measured(name, value, verdict):
    return Shot("", "", verdict, "", measures=[{"name": name, "value": value, "verdict": verdict}])


def rough(value, verdict):
    return Shot("", "", verdict, "", {"verdict": verdict, "value": value})


@pytest.mark.parametrize(
    ("shot", "verdict", "grade"),
    [
        (rough(1.6, "pass"), "pass", "A"),
        (rough(2.0, "pass"), "pass", "B"),
        (rough(9.0, "fail"), "fail", "scrap"),  # a rule on the value does not excuse the tolerance
        (measured("outer", 10.03, "pass"), "pass", "B"),
        (measured("outer", 12.0, "fail"), "fail", "scrap"),
        (measured("bore", 4.9, "fail"), "fail", "rework"),
        (measured("bore", 5.2, "fail"), "fail", "scrap"),
        (replace(measured("outer", 10, "pass"), verdict="fail"), "fail", "scrap"),
        (measured("outer", None, "error"), "error", None),
    ],
)
def test_values_and_tolerances_are_graded(shot, verdict, grade):
    outcome = MEASURED.judge([shot], [list(findings(shot, ["good"]))])
    assert (outcome.verdict, outcome.grade) == (verdict, grade)


def test_the_rules_version_follows_the_rules(configure):
    texts = (GRADED, GRADED + "# a comment", GRADED.replace("= 100", "= 101"))
    first, same, other = (configure(ONE_VIEW + text).products[0].rules_version for text in texts)
    assert first == same != other


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE_VIEW + "deadline_s = soon", "line 5"),
        (ONE_VIEW + "dedline_s = 1", r"products\[1\].dedline_s: unknown key"),
        (ONE_VIEW + "deadline_s = 0", r"products\[1\].deadline_s"),
        (ONE_VIEW + ONE_VIEW, "'gears' is used twice"),
        ('[[products]]\nname = "x"', "give a model"),
        (TWO_VIEWS + 'model = "model"', "'model' belongs under a view"),
        (ONE_VIEW + 'good = ["gone"]', "good: .*gone does not exist"),
        (ONE_VIEW + GRADED.replace('lowest_pass = "B"', ""), "lowest_pass"),
        (ONE_VIEW + GRADED.replace('pass = "B"', 'pass = "reject"'), "lowest_pass"),
        (ONE_VIEW + GRADED.replace('grade = "C"', 'grade = "D"'), r"rules\[3\].grade"),
        (ONE_VIEW + GRADED.replace('"scratch"', '"scrach"'), r"rules\[3\].defect.*Did you mean 'scratch'"),
        (ONE_VIEW + GRADED.replace("min_count = 3", "min_area = 60"), r"rules\[2\]: min_area is over"),
        (ONE_VIEW + GRADED.replace("min_count = 3", "above = 3"), r"rules\[2\]: above"),
        ('database = "mysql://x"\n' + ONE_VIEW, "database: give postgresql"),
        ("keep_photos_days = { passed = 3 }\n" + ONE_VIEW, "keep_photos_days.passed"),
        ('webhooks = [{ url = "nowhere" }]\n' + ONE_VIEW, r"webhooks\[1\].url"),
    ],
)
def test_bad_config_is_refused_with_its_line_or_key(start, text, message):
    with pytest.raises(ConfigError, match=message):
        start(text)


def test_the_example_and_the_manuals_station_files_are_valid(configure):
    root = Path(__file__).parents[2]
    texts = re.findall(r"```toml\n(.*?)```", (root / "docs/line.md").read_text("utf-8"), re.DOTALL)
    for text in [(root / "examples/station/station.toml").read_text("utf-8"), *texts]:
        assert configure(text if "[[products]]" in text else ONE_VIEW + text).products
