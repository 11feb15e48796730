import csv
import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from rakelight.cli.methods import app
from rakelight.core.errors import ConfigError, DataError
from rakelight.data.dataset import read_dataset
from rakelight.data.listing import write_table
from rakelight.training.compare import report, runs
from rakelight.training.compare.tasks import Splitter
from rakelight.training.compare.variants import parse_variants


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def gears(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gears")
    run("samples", "gears", "--out", folder, "--count", 10, "--lights", "a,b,c", "--size", 48)
    return folder


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(report, "draw", lambda *_: [])


def test_every_ordered_pair_of_lights_is_a_task_and_no_part_is_shared(gears):
    splitter = Splitter(gears / "train.csv", None, [], None)
    tasks = splitter.tasks(0)
    assert [task.name for task in tasks] == ["A-to-B", "A-to-C", "B-to-A", "B-to-C", "C-to-A", "C-to-B"]
    for task in tasks:
        sets = (task.train, task.target, task.test)
        assert [{sample.light for sample in samples} for samples in sets] == [
            {task.name[i]} for i in (0, -1, -1)
        ]
        assert len({sample.part for samples in sets for sample in samples}) == sum(map(len, sets)) == 24
    assert tasks == splitter.tasks(0) != splitter.tasks(1)
    (task,) = Splitter(gears / "train.csv", None, [], ["none"]).tasks(0)
    assert not {sample.part for sample in task.train} & {sample.part for sample in task.test}


def test_parts_seen_in_training_are_never_tested_on(gears, tmp_path):
    first, *train = read_dataset(gears / "train.csv")
    test = read_dataset(gears / "test.csv")
    write_table(tmp_path / "train.csv", train)
    write_table(tmp_path / "test.csv", [first, train[-1], *test])
    (task,) = Splitter(tmp_path / "train.csv", tmp_path / "test.csv", [], ["none"]).tasks(0)
    assert [sample.image.name for sample in task.test] == [sample.image.name for sample in test]
    with pytest.raises(DataError, match="other parts"):
        Splitter(gears / "train.csv", gears / "train.csv", [], None)


def test_shared_settings_go_to_the_methods_that_have_them():
    methods = ["glcm-svm", r"alexnet:weights=C:\w.pth:epochs=9", "auto"]
    svm, alexnet, auto = (
        v.settings for v in parse_variants(methods, {"epochs": 2, "batch": "8", "size": "64"})
    )
    assert (svm.epochs, svm.options) == (None, {"size": "64"})
    assert (alexnet.epochs, alexnet.weights, alexnet.options) == (
        9,
        r"C:\w.pth",
        {"batch": "8", "size": "64"},
    )
    assert (auto.epochs, auto.options) == (2, {})
    with pytest.raises(ConfigError, match="Did you mean 'size'"):
        parse_variants(["cnn"], {"sise": "64"})


def test_compare_resumes_and_writes_tables_and_plots(gears, tmp_path, monkeypatch):
    trained, real = [], runs.train

    def counted(data, out, **settings):
        trained.append(settings["method"])
        if len(trained) == 3:
            raise KeyboardInterrupt
        return real(data, out, **settings)

    monkeypatch.setattr(runs, "train", counted)
    command = ["compare", gears / "train.csv", "--methods", "glcm-svm,cnn:width=1", "--lights", "A,C"]
    command += ["--epochs", 2, "--set", "size=32", "--out", tmp_path, "--format", "jsonl"]
    assert run(*command).exit_code != 0
    printed = [json.loads(line) for line in run(*command).stdout.splitlines()]
    assert trained == ["glcm-svm"] * 2 + ["cnn"] * 3
    assert [row["method"] for row in printed] == ["glcm-svm", "cnn:width=1"]
    for row, by_task in zip(printed, table(tmp_path / "tasks.csv"), strict=True):
        mean = (float(by_task["A-to-C"]) + float(by_task["C-to-A"])) / 2
        assert row["balanced_accuracy"] == pytest.approx(mean, abs=1e-3)
    page = (tmp_path / "report.html").read_text("utf-8")
    for name in ("ablation", "size", "time", "curves-loss", "confusion-2-cnn", "roc-1-glcm-svm"):
        assert f"plots/{name}.svg" in page
        assert (tmp_path / "plots" / f"{name}.svg").stat().st_size > 1000


def test_a_changed_label_is_not_resumed(gears, tmp_path, no_plots):
    samples = [sample for sample in read_dataset(gears / "train.csv") if sample.light == "A"]
    for label in ("good", "scratched"):
        write_table(tmp_path / "data.csv", [replace(samples[0], label=label), *samples[1:]])
        run("compare", tmp_path / "data.csv", "--methods", "fourier-svm:size=32", "--out", tmp_path)
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_one_failing_method_leaves_the_others(gears, tmp_path, no_plots):
    methods = "alexnet:weights=missing.pth,fourier-svm:size=32"
    result = run("compare", gears / "train.csv", "--methods", methods, "--lights", "none", "--out", tmp_path)
    assert result.exit_code == 2
    assert "missing.pth" in result.stderr
    assert [row["method"] for row in table(tmp_path / "summary.csv")] == ["fourier-svm:size=32"]


def test_target_labels_are_used_only_under_the_papers_protocol(gears, tmp_path, no_plots):
    for role in ("train", "test", "labelled"):
        write_table(tmp_path / f"run.{role}.csv", read_dataset(gears / "relit" / f"A-to-C.{role}.csv"))
    command = ["compare", tmp_path, "--methods", "deep-coral:size=32", "--backbone", "test_resnet"]
    command += ["--weights", "none", "--epochs", 3, "--out", tmp_path / "out"]
    run(*command)
    (plain,) = (tmp_path / "out" / "runs").iterdir()
    assert "chosen_epoch" not in json.loads(plain.read_bytes())["details"]
    run(*command, "--protocol", "paper")
    assert [row["checkpoint"] for row in table(tmp_path / "out" / "runs.csv")] == ["1", "2", "3"]
