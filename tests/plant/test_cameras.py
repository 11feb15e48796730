import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from services import HOST, wait_for
from typer.testing import CliRunner

from rakelight.cli.app import app
from rakelight.core.errors import ConfigError
from rakelight.core.images import encode_photo, read_photo
from rakelight.data.dataset import read_dataset
from rakelight.line.connectors.camera import Camera, CameraError
from rakelight.line.connectors.config import CameraConfig

BITS = 12


def numbered(number):
    """A picture that spells its number in stripes, which survive JPEG."""
    bits = np.array([number >> place & 1 for place in range(BITS)], np.uint8)
    return np.kron(bits[None] * 200 + 20, np.ones((32, 16), np.uint8))


def number_in(frame):
    return sum(int(frame[16, 16 * place + 8, 0] > 120) << place for place in range(BITS))


@pytest.fixture
def feed():
    """A network camera: Motion JPEG over HTTP, 50 frames a second. Set `state` to break it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if server.state == "unplugged":
                return
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            while server.state != "unplugged":
                server.exposed += server.state != "frozen"
                jpeg = encode_photo(numbered(server.exposed), ".jpg")
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                try:
                    self.wfile.write(b"" if server.state == "silent" else head.encode() + jpeg + b"\r\n")
                except OSError:
                    return
                time.sleep(0.02)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.state, server.exposed = "live", 0
        address = f"http://{HOST}:{server.server_port}/feed"
        server.config = CameraConfig(stream=address, latency_ms=40, timeout_ms=1500)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.state = "unplugged"
        server.shutdown()


@pytest.fixture
def emulator(monkeypatch):
    pytest.importorskip("pypylon")
    monkeypatch.setenv("PYLON_CAMEMU", "2")
    return "0815-0001"


def features(folder, **values):
    from pypylon import pylon

    from rakelight.line.connectors.basler import Basler

    camera = Basler(CameraConfig(basler="0815-0001"))
    camera.device.StopGrabbing()
    for name, value in values.items():
        getattr(camera.device, name).Value = value
    pylon.FeaturePersistence.Save(str(folder / "camera.pfs"), camera.device.GetNodeMap())
    camera.close()
    return folder / "camera.pfs"


def test_a_streams_frame_is_newer_than_its_trigger_however_long_the_pause(feed):
    with Camera("top", feed.config) as camera:
        for pause in (0, 0.5, 0, 0.1, 0):
            time.sleep(pause)
            at_trigger = feed.exposed
            assert number_in(camera.grab()) > at_trigger


@pytest.mark.parametrize("state", ["frozen", "silent", "unplugged"])
def test_a_broken_stream_is_an_error_and_reconnects(feed, state):
    reports = []
    with Camera("top", feed.config, reports.append) as camera:
        camera.grab()
        feed.state = state
        with pytest.raises(CameraError, match="camera 'top'"):
            for _ in range(2):
                camera.grab()
        assert reports[-1] and camera.problem
        feed.state = "live"
        wait_for(lambda: camera.problem is None)
        at_trigger = feed.exposed
        assert number_in(camera.grab()) > at_trigger
        assert reports[-1] is None


def test_an_idle_camera_is_missed_before_the_next_part(feed):
    with Camera("top", feed.config) as camera:
        feed.state = "unplugged"
        assert wait_for(lambda: camera.problem)


def test_a_streams_password_stays_out_of_messages(feed):
    feed.state = "unplugged"
    config = CameraConfig(stream=feed.config.stream.replace("//", "//admin:secret@"), latency_ms=40)
    with Camera("top", config) as camera:
        assert camera.problem == "camera 'top': cannot open the stream"


def test_basler_discards_a_frame_that_was_exposed_before_the_trigger(emulator):
    with Camera("top", CameraConfig(basler=emulator)) as camera:
        first = camera.grab()
        device = camera._source.device
        device.WaitForFrameTriggerReady(1000)
        device.ExecuteSoftwareTrigger()
        wait_for(lambda: device.NumReadyBuffers.Value)
        # The emulator's test picture moves by one grey level a frame.
        assert camera.grab()[0, 0] == first[0, 0] + 2


def test_basler_reconnects_after_an_incomplete_frame_and_after_losing_the_device(emulator):
    with Camera("top", CameraConfig(basler=emulator)) as camera:
        camera._source.device.ForceFailedBufferCount.Value = 1
        camera._source.device.ForceFailedBuffer.Execute()
        with pytest.raises(CameraError, match="incomplete frame"):
            camera.grab()
        wait_for(lambda: camera.problem is None)
        camera._source.device.DestroyDevice()
        with pytest.raises(CameraError):
            camera.grab()
        wait_for(lambda: camera.problem is None)
        assert camera.grab().shape == (1040, 1024)


def test_a_frozen_basler_stays_in_error(emulator, tmp_path):
    still = features(tmp_path, TestImageSelector="Testimage1", Width=64, Height=48)
    with Camera("top", CameraConfig(basler=emulator, features=still)) as camera:
        assert "frozen" in camera.problem
        with pytest.raises(CameraError, match="frozen"):
            camera.grab()
    with Camera("top", CameraConfig(basler=emulator, features=still, allow_identical=True)) as camera:
        assert np.array_equal(camera.grab(), camera.grab())


@pytest.mark.parametrize(
    ("kind", "shape", "top"),
    [("Mono12", (48, 4096), 65520), ("BayerRG8", (48, 4096, 3), 255), ("BGR8Packed", (48, 4096, 3), 255)],
)
def test_basler_pixel_formats_fill_their_range(emulator, tmp_path, kind, shape, top):
    saved = features(tmp_path, PixelFormat=kind, Width=4096, Height=48)
    with Camera("top", CameraConfig(basler=emulator, features=saved)) as camera:
        frame = read_photo(camera.grab())
    assert frame.shape == shape
    assert frame.max() == pytest.approx(top, rel=0.02)


@pytest.mark.parametrize("serial", ["any", "12345"])
def test_an_unclear_basler_serial_lists_the_attached_ones(emulator, serial):
    with Camera("top", CameraConfig(basler=serial)) as camera:
        assert "0815-0000, 0815-0001" in camera.problem


def test_capture_saves_a_data_set_in_true_colour(tmp_path):
    video, out = tmp_path / "parts.avi", tmp_path / "照片"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"FFV1"), 10, (32, 32))
    for red in (100, 150, 200):
        writer.write(np.full((32, 32, 3), (0, 0, red), np.uint8))
    writer.release()
    command = ["capture", str(video), "--out", str(out), "--label", "good"]
    result = CliRunner().invoke(app, command, input="\n\n../up\n划痕\n\nq\n\n")
    assert result.exit_code == 0, result.output
    saved = [(sample.label, *read_photo(sample.image)[0, 0]) for sample in read_dataset(out)]
    assert saved == [("good", 100, 0, 0), ("good", 150, 0, 0), ("划痕", 200, 0, 0)]


def test_capture_takes_every_view_of_a_station_and_adds_to_earlier_photos(emulator, tmp_path):
    station = tmp_path / "station.toml"
    station.write_text('[connectors.cameras]\ntop.basler = "0815-0000"\nside.basler = "0815-0001"\n')
    command = ["capture", str(station), "--out", str(tmp_path), "--count", "2", "--label"]
    for _ in range(2):
        assert CliRunner().invoke(app, [*command, "ok"]).exit_code == 0
    assert [len(list((tmp_path / view / "ok").iterdir())) for view in ("top", "side")] == [4, 4]
    assert isinstance(CliRunner().invoke(app, [*command, "../ok"]).exception, ConfigError)
