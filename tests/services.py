"""Throwaway Mosquitto and PostgreSQL servers on loopback and an emulated camera.

The fixtures `broker` and `database` skip a test where the server is not installed, unless `CI` is set.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import pytest

HOST = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_for(condition, seconds=30, pause=0.02):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(pause)
    return value


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, debian)]))
    if found is None:
        raise FileNotFoundError(f"{name} is not installed")
    return found


class _Server:
    """Keeps its port and its data over a restart. As a context manager it starts, and at last cleans up."""

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="rakelight-service-"))
        # PostgreSQL refuses to run as root, and Mosquitto would drop to a user who cannot write here.
        self._user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)

    def restart(self, **how):
        self.stop(**how)
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Mosquitto(_Server):
    """A broker that keeps its subscribers' sessions on disk. `settings` are lines of mosquitto.conf."""

    def __init__(self, *settings):
        self._program = _program("mosquitto")
        super().__init__()
        self._process = None
        self.settings = settings or ("allow_anonymous true",)

    def start(self):
        lines = [
            f"listener {self.port} {HOST}",
            "persistence true",
            f"persistence_location {self.folder}/",
            "max_queued_messages 0",
            "set_tcp_nodelay true",
            "log_dest none",
            *self.settings,
        ]
        config = self.folder / "mosquitto.conf"
        config.write_text("\n".join(lines) + "\n")
        config.chmod(0o644)
        self._process = subprocess.Popen([self._program, "-c", config], user=self._user, cwd=self.folder)
        wait_for(lambda: listening(self.port))

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None


class Postgres(_Server):
    """A PostgreSQL server with its default, durable settings."""

    def __init__(self):
        self._bin = Path(_program("initdb")).parent
        super().__init__()
        self._data = self.folder / "data"
        self._run("initdb", "--username=rakelight", "--auth=trust", "--encoding=UTF8", "--locale=C", "-N")

    def _run(self, program, *arguments):
        command = [self._bin / program, "-D", self._data, *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    @property
    def running(self):
        return (self._data / "postmaster.pid").exists()

    def start(self):
        if not self.running:
            options = f"-p {self.port} -c listen_addresses={HOST} -c unix_socket_directories=''"
            options += " -c recovery_init_sync_method=syncfs" * (sys.platform == "linux")  # far quicker
            self._run("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self, crash=False):
        """Stop at once, dropping every connection. After a `crash` the next start replays the log."""
        if self.running:
            self._run("pg_ctl", "stop", "--wait", "-m", "immediate" if crash else "fast")

    def __exit__(self, *_):
        self.stop(crash=True)  # a clean stop would first flush files that are about to be deleted
        super().__exit__()

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _url(self, name):
        return f"postgresql://rakelight@{HOST}:{self.port}/{name}"

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class Subscriber:
    """Collects a broker's messages as (topic, body), in a session that outlasts the broker's restart."""

    def __init__(self, port, prepare=lambda client: None):
        from paho.mqtt import client as paho

        self.messages = []
        subscribed = threading.Event()
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False)
        self._client.on_message = lambda _c, _d, message: self.messages.append(
            (message.topic, message.payload)
        )
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.reconnect_delay_set(0.2, 0.5)
        prepare(self._client)
        self._client.connect(HOST, port)
        self._client.subscribe("#", qos=1)
        self._client.loop_start()
        wait_for(subscribed.is_set)

    def events(self, kind):
        """The bodies of `record` or `alarm` events in order, each once."""
        bodies = [json.loads(body) for topic, body in list(self.messages) if topic.endswith(f"/{kind}")]
        return list({body["id"]: body[kind] for body in bodies}.values())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()


class Scene:
    """What one of pylon's emulated cameras sees. PYLON_CAMEMU must be set; `toml` configures the camera.

    The emulator reads a folder's two pictures in turn. They differ by one grey level, like sensor noise.
    """

    def __init__(self, folder, pixels, serial="0815-0000"):
        self._folder = folder / serial
        self._folder.mkdir(parents=True)
        self.show(pixels)
        settings = {
            "Width": pixels.shape[1],
            "Height": pixels.shape[0],
            "PixelFormat": "Mono8",
            "TestImageSelector": "Off",
            "ImageFilename": self._folder,
            "ImageFileMode": "On",
        }
        features = folder / f"{serial}.pfs"
        lines = "".join(f"{name}\t{value}\n" for name, value in settings.items())
        features.write_text("# {05D8C294-F295-4dfb-9D01-096BD04049F4}\n# GenApi persistence file\n" + lines)
        self.toml = f"basler = '{serial}'\nfeatures = '{features}'\n"

    def show(self, pixels, frozen=False):
        from rakelight.core.images import write_photo

        for turn in (0, 1):
            noisy = pixels.copy()
            noisy[-1, -1] ^= 0 if frozen else turn
            write_photo(draft := self._folder.with_suffix(".png"), noisy)
            draft.replace(self._folder / f"{turn}.png")


def _installed(server):
    try:
        return server()
    except FileNotFoundError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def broker():
    """A running `Mosquitto` of the test's own."""
    with _installed(Mosquitto) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    """The `Postgres` server behind `database`. A test may stop it."""
    pytest.importorskip("psycopg")
    with _installed(Postgres) as server:
        yield server


@pytest.fixture
def database(postgres):
    """The URL of an empty PostgreSQL database."""
    postgres.start()
    yield (url := postgres.create_database())
    postgres.start()
    postgres.drop_database(url)
