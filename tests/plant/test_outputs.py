import shutil
import subprocess

import pytest
from services import HOST, Subscriber, wait_for

from rakelight.line.connectors.metrics import exposition

pytest.importorskip("paho")
parser = pytest.importorskip("prometheus_client.parser")


def mqtt(broker, more=""):
    return f"[connectors.mqtt]\nhost = '{HOST}'\nport = {broker.port}\n{more}"


def parts_in(subscriber):
    return [record["part"] for record in subscriber.events("record")]


def test_a_broker_outage_and_a_restart_in_it_lose_nothing(plant, photos, broker):
    photo = photos["pass"][0].read_bytes()
    with Subscriber(broker.port) as subscriber:
        with plant(mqtt(broker)) as station:
            first = station.inspect(photo, part="齿轮 1")
            assert wait_for(lambda: subscriber.events("record"))[0]["id"] == first.id
            broker.stop()
            station.inspect(photo, part="2")
            station.raise_alarm("camera", "unplugged")
        with plant(mqtt(broker)) as station:
            station.inspect(photo, part="3")
            broker.start()
            wait_for(lambda: parts_in(subscriber) == ["齿轮 1", "2", "3"])
            assert "unplugged" in [alarm["message"] for alarm in subscriber.events("alarm")]
        wait_for(lambda: subscriber.messages[-1] == ("rakelight/s1/status", b"offline"))
        assert ("rakelight/s1/status", b"online") in subscriber.messages


def test_what_the_brokers_access_rules_discard_is_kept(plant, photos, broker, alarms):
    rules = broker.folder / "acl"
    rules.write_text("topic read #\n")
    broker.settings = ("allow_anonymous true", f"acl_file {rules}")
    broker.restart()
    with Subscriber(broker.port) as subscriber, plant(mqtt(broker)) as station:
        station.inspect(photos["pass"][0].read_bytes(), part="1")
        assert "Not authorized" in wait_for(lambda: alarms(station, "mqtt"))[0]["message"]
        rules.write_text("topic read #\ntopic write rakelight/s1/record\ntopic write rakelight/s1/alarm\n")
        broker.restart()
        wait_for(lambda: parts_in(subscriber) == ["1"])


@pytest.mark.skipif(
    not (shutil.which("openssl") and shutil.which("mosquitto_passwd")), reason="needs openssl"
)
def test_tls_and_password(plant, photos, broker, alarms, tmp_path):
    key, certificate, users = (broker.folder / name for name in ("key.pem", "cert.pem", "users"))
    request = f"req -x509 -newkey ed25519 -nodes -subj /CN=broker -addext subjectAltName=IP:{HOST}".split()
    subprocess.run(
        ["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "qc", "s3cret"], check=True)
    for path in (key, certificate, users):
        path.chmod(0o644)
    broker.settings = (f"certfile {certificate}", f"keyfile {key}", f"password_file {users}")
    broker.restart()
    secure = "tls = true\nusername = 'qc'\npassword_file = 'password'\n"
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbfs3cret\r\n")

    def sign_in(client):
        client.tls_set(str(certificate))
        client.username_pw_set("qc", "s3cret")

    with Subscriber(broker.port, sign_in) as subscriber:
        with plant(mqtt(broker, secure)) as station:
            station.inspect(photos["pass"][0].read_bytes(), part="1")
            assert "not trusted" in wait_for(lambda: alarms(station, "mqtt"))[0]["message"]
        assert not subscriber.messages
        with plant(mqtt(broker, f"{secure}ca_file = '{certificate}'")):
            wait_for(lambda: parts_in(subscriber) == ["1"])


def test_metrics(plant, photos):
    with plant("") as station:
        for photo in (*photos["pass"][:2], photos["fail"][0]):
            station.inspect(photo.read_bytes())
        station.inspect(b"torn")
        body, _ = exposition(station)
    values = {
        (sample.name, sample.labels.get("verdict")): sample.value
        for family in parser.text_string_to_metric_families(body.decode())
        for sample in family.samples
    }
    counts = [values["rakelight_parts_total", verdict] for verdict in ("pass", "review", "fail", "error")]
    assert counts == [2, 0, 1, 1]
    assert values["rakelight_ready", None] == values["rakelight_defects_total", None] == 1
    assert values["rakelight_inspection_seconds_count", None] == 4
