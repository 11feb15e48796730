import csv
import io
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from line.rig import GRADED, ONE_VIEW, TWO_VIEWS, photo, send
from services import wait_for

from rakelight.core.images import encode_photo, read_photo
from rakelight.gauge.synthetic import disc, photograph
from rakelight.line.store import database


def listed(client, **query):
    return client.get("/api/inspections", params=query).json()["items"]


def test_an_inspection_answers_with_its_record(start, connect):
    client = connect(start(TWO_VIEWS + GRADED))
    assert client.get("/health").json()["status"] == "ok"
    first = send(client, photo(), part="P", view="top", request_id="1")
    assert (first.status_code, first.json()["verdict"]) == (200, "pending")
    last = send(client, photo("spot", areas=[9]), "侧面.png", part="P", view="side").json()
    assert (last["verdict"], last["grade"], last["rule"]) == ("pass", "A", "a small spot")
    assert (last["id"], last["image"], last["label"]) == (first.json()["id"], "侧面.png", "spot")
    assert listed(client) == [last]
    assert send(client, photo(), part="P", view="top", request_id="1").json() == first.json()
    assert send(client, photo("spot"), part="P", view="top", request_id="1").status_code == 409
    assert client.get(f"/api/rules/{last['rules_version']}").json()["lowest_pass"] == "B"
    assert client.get(f"/api/inspections/{last['id']}/views/0/photo").content == photo()
    for layer in ("plain", "regions", "heatmap", "gauge"):
        picture = client.get(f"/api/inspections/{last['id']}/views/1/picture?layer={layer}")
        assert read_photo(picture.content).shape == (32, 32, 3)


@pytest.mark.parametrize(
    "request_",
    [
        {"json": {"image": "x"}},
        {"data": {"image": "text"}},
        {"files": {"photo": photo()}},
        {"files": [("image", photo()), ("image", photo("spot"))]},
        {"files": {"image": photo()}, "data": {"part": "P" * 300}},
        {"content": b"--x\r\nnonsense", "headers": {"Content-Type": "multipart/form-data; boundary=x"}},
        {"content": b"nonsense", "headers": {"Content-Type": "multipart/form-data"}},
    ],
)
def test_a_malformed_request_is_refused_and_reads_as_an_error(start, connect, request_):
    client = connect(start())
    answer = client.post("/api/inspections", **request_)
    assert (answer.status_code, answer.json()["verdict"], listed(client)) == (422, "error", [])


def test_bad_queries_get_clear_refusals(start_on_each, connect):
    client = connect(start_on_each())
    for query in (
        "limit=0",
        "verdict=good",
        "since=soon",
        "until=9999-12-31",
        "part=a%00b",
        f"before={2**70}",
    ):
        answer = client.get(f"/api/inspections?{query}")
        assert (answer.status_code, query.partition("=")[0] in answer.json()["detail"]) == (422, True)
    for path in (f"/api/inspections/{2**40}", "/api/inspections/1/views/0/photo", f"/api/candidates/{2**40}"):
        assert client.get(path).status_code == 404


def test_an_oversized_upload_gets_413_with_or_without_a_stated_length(start, connect):
    client = connect(start("max_upload_mb = 0.1\n" + ONE_VIEW))
    assert [send(client, bytes(size)).status_code for size in (100_001, 900_000)] == [413, 413]
    built = client.build_request("POST", "/api/inspections", files={"image": bytes(900_000)})
    headers = {"Content-Type": built.headers["Content-Type"]}
    assert client.post("/api/inspections", content=iter([built.read()]), headers=headers).status_code == 413
    assert client.post("/api/product", json={"product": "x" * 100_000}).status_code == 413


def test_overload_gets_429_while_health_still_answers(start, connect):
    station, release = start("queue = 2\n" + ONE_VIEW), threading.Event()
    station.product.view("").model.before = release.wait
    client = connect(station)
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(send, client, photo()) for _ in range(2)]
        wait_for(lambda: client.get("/health").json()["in_flight"] == 2)
        refused = send(client, photo())
        release.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert [future.result().status_code for future in waiting] == [200, 200]
    assert send(client, photo()).status_code == 200


def test_a_locked_database_gets_503_and_the_retry_makes_one_record(start, connect, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.2)
    station = start()
    client = connect(station)
    with closing(sqlite3.connect(station.database.file)) as other_program:
        other_program.execute("BEGIN EXCLUSIVE")
        refused = send(client, photo(), request_id="1")
        assert (refused.status_code, refused.json()["verdict"]) == (503, "error")
        assert (client.get("/health").status_code, listed(client)) == (503, [])
    wait_for(lambda: client.get("/health").status_code == 200)
    assert send(client, photo(), request_id="1").json()["verdict"] == "pass"
    assert len(listed(client)) == 1


def test_a_full_database_gets_503_and_keeps_no_half_record(start, connect):
    station = start()
    client = connect(station)
    with station.database.write() as connection:
        pages = connection.exec_driver_sql("PRAGMA page_count").scalar()
        connection.exec_driver_sql(f"PRAGMA max_page_count={pages + 5}")
    refused = send(client, photo() + bytes([1]) * 100_000)
    assert (refused.status_code, listed(client)) == (503, [])
    assert "full" in refused.json()["detail"]


def test_paging_reaches_every_record_once(start, connect):
    station = start()
    ids = [station.inspect(photo(), batch="B&1").id for _ in range(7)]
    client, address, seen = connect(station), "/api/inspections?limit=3&batch=B%261", []
    while address:
        page = client.get(address).json()
        seen, address = seen + [item["id"] for item in page["items"]], page["next"]
        station.inspect(photo(), batch="B&1")
    assert seen == ids[::-1]
    today = listed(client)[0]["time"][:10]
    assert listed(client, since=today, until=today)
    assert not listed(client, until="2020-01-01T00:00Z")


def test_the_csv_holds_every_match_and_no_formula(start, connect):
    station = start()
    names = ["=HYPERLINK(1)", "+1", "@A1", "-2", 'a,"b"\nc', "齿轮"]
    for name in names:
        station.inspect(b"unreadable", name=name, part=name, tray=name, batch="B")
    for _ in range(1001):
        station.fault("no photo", batch="many")
    client = connect(station)

    def exported(batch):
        text = client.get("/api/inspections.csv", params={"batch": batch}).content.decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))

    rows = exported("B")[::-1]
    assert [row["part"] for row in rows] == [f"'{name}" for name in names[:4]] + names[4:]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert len({row["id"] for row in exported("many")}) == 1001
    assert exported("none") == []


def test_a_review_is_stored_beside_the_verdict_and_must_make_sense(start, connect):
    client = connect(start(ONE_VIEW + GRADED))
    path = f"/api/inspections/{send(client, photo()).json()['id']}"
    for wrong in ({"grade": "AA"}, {"grade": "Z"}, {"label": "Good"}, {"position": 1}, {"revisoin": 1}):
        assert client.post(f"{path}/review", json={"verdict": "fail"} | wrong).status_code == 422
    client.cookies["rakelight_name"] = "%E7%8E%8B"
    row = client.post(f"{path}/review", json={"verdict": "fail", "label": "SPOT", "grade": "C"}).json()
    assert (row["verdict"], row["review"]["label"], row["review"]["reviewer"]) == ("pass", "spot", "王")
    stale = client.post(f"{path}/review", json={"verdict": "pass"})
    assert (stale.status_code, "王 has already decided" in stale.json()["detail"]) == (409, True)
    assert client.post(f"{path}/review", json={"verdict": "pass", "revision": 1}).status_code == 200
    assert [made["verdict"] for made in client.get(path).json()["reviews"]] == ["fail", "pass"]


def test_products_alarms_and_metrics(start, connect):
    station = start(ONE_VIEW + TWO_VIEWS)
    client = connect(station)
    assert client.post("/api/product", json={"product": 2}).json()["name"] == "spools"
    assert client.post("/api/product", json={"product": "nuts"}).status_code == 422
    assert client.get("/api/station").json()["product"] == "spools"
    assert client.post("/api/check", json={"product": "gears"}).json()["problem"] is None
    assert "needs 500 parts" in client.post("/api/baseline", json={"product": "gears"}).json()["detail"]
    station.raise_alarm("camera", "Frozen.")
    station.settle()
    (alarm,) = client.get("/api/alarms?unacknowledged=true").json()["items"]
    assert client.post(f"/api/alarms/{alarm['id']}/acknowledge").json()["acknowledged"]
    assert client.get("/api/alarms?unacknowledged=true").json()["items"] == []
    assert "rakelight_ready 1.0" in client.get("/metrics").text
    assert "/api/inspections.csv" in client.get("/api/openapi.json").json()["paths"]


def test_a_gauge_view_is_measured_graded_and_drawn(start, connect, tmp_path):
    (tmp_path / "disc.toml").write_text(
        'units = "mm"\npixel_size = 0.1\nfeatures.rim = { type = "circle", diameter = 20 }\n'
        'measures.size = { type = "diameter", of = "rim", low = 19.8, high = 20.2 }'
    )
    client = connect(
        start(
            '[[products]]\nname = "discs"\ngauge = "disc.toml"\ngrades = ["A", "B", "scrap"]\n'
            'lowest_pass = "B"\n'
            'rules = [{ name = "large", measure = "size", above = 20.05, grade = "B" }]'
        )
    )
    files = [encode_photo(photograph(disc((300, 300), 150 + 150j, radius))) for radius in (100, 100.5, 102)]
    rows = [send(client, content).json() for content in (*files, photo())]
    assert [(row["verdict"], row.get("grade")) for row in rows] == [
        ("pass", "A"), ("pass", "B"), ("fail", "scrap"), ("error", None),
    ]  # fmt: skip
    assert (rows[1]["measures"][0]["value"], rows[2]["defects"]) == (pytest.approx(20.1, abs=0.01), ["size"])
    plain, drawn = (
        client.get(f"/api/inspections/3/views/0/picture?layer={layer}") for layer in ("plain", "gauge")
    )
    assert drawn.is_success and drawn.content != plain.content
    assert "20.4 mm" in client.get("/parts/3").text
    assert all(client.get(path).is_success for path in ("/parts/4", "/improve", "/station", "/dashboard"))
