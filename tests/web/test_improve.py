"""Retraining and adapting for real, in their own process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from line.rig import GRADED, TWO_VIEWS, photo, send, toml_path
from services import wait_for

import rakelight
from rakelight.core.images import encode_photo, read_photo
from rakelight.data.survey import digest_of
from rakelight.line.improve.comparison import score
from rakelight.line.improve.lessons import is_kept_out
from rakelight.line.station import Station
from rakelight.runtime.model import load


@pytest.fixture
def station_on(configure):
    with ExitStack() as stack:
        yield lambda model: stack.enter_context(
            Station(configure(f'products = [{{name="p", model={toml_path(model)}}}]'))
        )


def finished(client, kind, **job):
    started = client.post("/api/candidates", json={"product": "p", "kind": kind} | job)
    assert started.status_code == 202
    path = f"/api/candidates/{started.json()['id']}"
    return wait_for(lambda: (made := client.get(path).json())["status"] != "running" and made, 600)


def test_retrain_compare_promote_under_load_and_roll_back(station_on, connect, parts, tmp_path):
    station = station_on(rakelight.train(parts / "train", tmp_path / "first", method="glcm-svm").path)
    client, first = connect(station), station.product.view("").model
    assert "nothing new" in finished(client, "retrain")["message"]
    *reviewed, extra = sorted((parts / "test").rglob("*.*"))
    taught_before = next((parts / "train/good").iterdir())
    for number, path in enumerate([taught_before, *reviewed]):
        record, label = send(client, path.read_bytes(), part=f"R{number}").json(), path.parent.name
        review = {"verdict": "pass"} if label == "good" else {"verdict": "fail", "label": label}
        assert client.post(f"/api/inspections/{record['id']}/review", json=review).is_success
    upload = {"files": {"image": extra.read_bytes()}, "data": {"label": extra.parent.name.upper()}}
    assert client.post("/api/teaching", **upload).is_success

    made = finished(client, "retrain")
    assert made["status"] == "ready", made["message"]
    candidate = load(station.lineup.folder / made["folder"])
    samples = list(client.app.state.workshop.lessons("p", "").write_reviewed(tmp_path / "seen"))[1:]
    kept_out = [sample for sample in samples if is_kept_out(sample)]
    learnt = set(candidate.manifest.provenance.photos)
    assert [digest_of(read_photo(sample.image)) not in learnt for sample in samples] == list(
        map(is_kept_out, samples)
    )
    assert digest_of(read_photo(extra)) in learnt
    assert (candidate.manifest.labels, candidate.manifest.method) == (first.manifest.labels, "glcm-svm")
    assert made["comparison"]["photos"] == len(kept_out) > 0
    for side, model in (("live", first), ("candidate", candidate)):
        rows = [prediction.to_dict() for prediction in model.predict([sample.image for sample in kept_out])]
        assert made["comparison"][side] == score(kept_out, rows, ["good"])
    assert "Bad photos passed" in client.get("/improve").text

    answers, enough = [], threading.Event()

    def press():
        while not enough.is_set():
            answers.append(send(client, extra.read_bytes()))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(press)
        try:
            wait_for(lambda: answers)
            assert client.post(f"/api/candidates/{made['id']}/promote").is_success
            wait_for(lambda: answers[-1].json()["model_version"] == candidate.version)
            assert client.post("/api/rollback", json={"product": "p"}).is_success
            wait_for(lambda: answers[-1].json()["model_version"] == first.version)
        finally:
            enough.set()
    assert all(answer.is_success and answer.json()["verdict"] != "error" for answer in answers)
    by_candidate = next(a.json()["id"] for a in answers if a.json()["model_version"] == candidate.version)
    assert client.get(f"/api/inspections/{by_candidate}/views/0/picture?layer=heatmap").is_success


def test_adapt_uses_the_latest_photos_and_a_job_can_be_stopped(station_on, model_path, connect, parts):
    client = connect(station_on(model_path))
    assert "no recent photos" in finished(client, "adapt")["message"]
    for path in sorted(parts.rglob("*.png"))[::2]:
        send(client, encode_photo((read_photo(path) * 0.6).astype(np.uint8)))
    client.post("/api/candidates", json={"product": "p", "kind": "adapt"})
    assert client.post("/api/candidates", json={"product": "p", "kind": "adapt"}).status_code == 409
    client.post("/api/candidates/stop")
    assert client.get("/api/candidates/2").json()["message"] == "Stopped."
    assert client.post("/api/candidates/2/promote").status_code == 409
    made = finished(client, "adapt")
    assert made["status"] == "ready", made["message"]
    assert made["comparison"]["verified"] is False


def test_only_photos_whose_truth_is_settled_are_taught(start, connect, tmp_path):
    station = start(TWO_VIEWS + GRADED)
    client, spot = connect(station), photo("spot", areas=[9])
    reviews = {
        "false alarm": (photo("scratch"), {"verdict": "pass"}),
        "named": (photo(), {"verdict": "fail", "label": "scratch", "position": 0}),
        "on the other view": (photo(), {"verdict": "fail", "label": "scratch", "position": 1}),
        "unnamed": (photo(), {"verdict": "fail"}),
        "conceded": (spot, {"verdict": "pass"}),
        "graded": (spot, {"verdict": "pass", "label": "spot", "grade": "A"}),
    }
    for part, (top, review) in reviews.items():
        record = station.inspect_part({"top": top, "side": photo()}, part=part)
        assert client.post(f"/api/inspections/{record.id}/review", json=review).is_success
    taught = client.app.state.workshop.lessons("spools", "top").write_reviewed(tmp_path)
    assert {s.part.strip("/"): s.label for s in taught} == {
        "false alarm": "good",
        "named": "scratch",
        "graded": "spot",
    }
