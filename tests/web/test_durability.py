"""`rakelight serve` itself, on a real model, treated badly."""

import itertools
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest
from line.rig import rakelight, send, serving
from services import wait_for

from rakelight.runtime.model import load


def all_records(client):
    return {row["part"]: row for row in client.get("/api/inspections?limit=1000").json()["items"]}


def test_kill_9_under_load_loses_no_answer_and_a_retry_doubles_none(model_path, parts, tmp_path):
    paths = sorted((parts / "test").rglob("*.*"))[::3]
    files, numbers, answers, sent = [path.read_bytes() for path in paths], itertools.count(), {}, []

    def submit(client, number):
        return send(client, files[number % len(files)], part=str(number), request_id=str(number))

    def press(client):
        with suppress(httpx.TransportError):
            for number in numbers:
                sent.append(number)
                answers[number] = submit(client, number).raise_for_status().json()

    for enough in (15, 40):
        with serving(model_path, tmp_path) as (process, client), ThreadPoolExecutor(4) as pool:
            pressing = [pool.submit(press, client) for _ in range(4)]
            try:
                wait_for(lambda: len(answers) >= enough)  # noqa: B023
            finally:
                process.kill()
            for future in pressing:
                future.result()
    with serving(model_path, tmp_path) as (process, client):
        kept = all_records(client)
        for number, answer in answers.items():
            assert kept[str(number)] == answer == submit(client, number).json()
        assert all(submit(client, number).is_success for number in set(sent) - set(answers))
        items = client.get("/api/inspections?limit=1000").json()["items"]
        assert sorted(int(row["part"]) for row in items) == sorted(sent)
        for row in items:
            stored = client.get(f"/api/inspections/{row['id']}/views/0/photo").content
            assert stored == files[int(row["part"]) % len(files)]
    assert process.returncode == 0
    with closing(sqlite3.connect(tmp_path / "rakelight-data/station.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT sum(parts) FROM tallies WHERE span = 'day'").fetchone() == (
            len(sent),
        )
    expected = load(model_path).predict(paths)
    for number, answer in answers.items():
        assert answer["verdict"] == expected[number % len(files)].verdict
        assert answer["scores"] == pytest.approx(expected[number % len(files)].scores, abs=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_takes_no_more_gets_503_until_there_is_room(model_path, parts, tmp_path):
    import resource

    content = next((parts / "test/good").iterdir()).read_bytes()
    with serving(model_path, tmp_path, stderr=subprocess.DEVNULL) as (process, client):
        room = max(path.stat().st_size for path in (tmp_path / "rakelight-data").iterdir()) + 400_000
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        answers = [send(client, content, part=str(number), request_id=str(number)) for number in range(20)]
        assert {answer.status_code for answer in answers} == {200, 503}
        assert all(answer.json()["verdict"] == "error" for answer in answers if answer.is_error)
        assert set(all_records(client)) == {answer.json()["part"] for answer in answers if answer.is_success}
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert all(send(client, content, part=str(n), request_id=str(n)).is_success for n in range(20))
        assert len(client.get("/api/inspections").json()["items"]) == 20
        wait_for(lambda: "database" in client.get("/api/alarms").text)

        assert "Saved 20 records" in rakelight("backup", "saved", cwd=tmp_path).stdout
    assert "Restored 20 records" in rakelight("restore", "saved", "--data", "new", cwd=tmp_path).stdout
