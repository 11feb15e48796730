import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

import pytest
from services import HOST, wait_for

from rakelight.core.errors import RakelightError
from rakelight.runtime.archive import predict_on_ray

psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")


@contextmanager
def full_pipe(path):
    """A file that holds up whoever writes to it."""
    path.parent.mkdir()
    os.mkfifo(path)
    end = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        while True:
            os.write(end, bytes(4096))
    yield path
    os.close(end)


def holds(process, pipe):
    with suppress(OSError):
        return any(link.readlink() == pipe for link in Path(f"/proc/{process.pid}/fd").iterdir())


def addresses_and_titles(process):
    addresses, titles = set(), {}
    for one in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            titles[one] = " ".join(one.cmdline())
            ends = (end for link in one.net_connections() for end in (link.laddr, link.raddr) if end)
            addresses |= {ip_address(end.ip.removeprefix("::ffff:")) for end in ends}
    return addresses, titles


@pytest.mark.skipif(sys.platform != "linux", reason="stalls a worker on a named pipe")
def test_ray_gives_the_same_rows_after_a_worker_is_killed_and_talks_to_nobody(model_path, parts, tmp_path):
    for number, photo in enumerate(sorted(parts.glob("test/*/*"))[::2]):
        shutil.copy(photo, tmp_path / f"照片 {number}{photo.suffix}")
    (tmp_path / "torn.png").write_bytes(b"torn")
    names = sorted(path.name for path in tmp_path.iterdir())
    names.insert(5, "missing.png")
    command = [sys.executable, "-m", "rakelight", "predict", model_path, *names, "--format", "jsonl"]
    plain = subprocess.run([*command, "--heatmaps", "plain"], cwd=tmp_path, stdout=subprocess.PIPE)
    halfway = tmp_path / "by-ray" / sorted((tmp_path / "plain").iterdir())[7].name

    # Any web request that Ray made would land on this socket instead of leaving the machine.
    with socket.create_server((HOST, 0)) as trap, full_pipe(halfway) as pipe:
        proxy = f"http://{HOST}:{trap.getsockname()[1]}"
        settings = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        settings |= {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": HOST, "RAY_ADDRESS": ""}
        settings["HOME"] = str(tmp_path)  # Ray writes a token there
        with psutil.Popen(
            [*command, "--heatmaps", "by-ray", "--ray"], cwd=tmp_path, env=settings, stdout=subprocess.PIPE
        ) as process:
            try:
                workers = wait_for(
                    lambda: [one for one in process.children(True) if holds(one, pipe)], 180, 0.3
                )
                addresses, titles = addresses_and_titles(process)
                pipe.unlink()
                workers[0].kill()
                rows, _ = process.communicate(timeout=180)
            finally:
                if process.poll() is None:
                    process.terminate()
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()

    assert addresses and all(address.is_loopback for address in addresses)
    assert not any("dashboard/dashboard.py" in title for title in titles.values())
    assert (rows, process.returncode) == (plain.stdout, plain.returncode)
    assert len(rows.splitlines()) == len(names)
    drawn = [{p.name: p.read_bytes() for p in (tmp_path / run).iterdir()} for run in ("by-ray", "plain")]
    assert drawn[0] and drawn[0] == drawn[1]


def test_a_ray_client_address_is_explained(model_path, parts, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", f"ray://{HOST}:10001")
    with pytest.raises(RakelightError, match="Run this on a node of the cluster"):
        list(predict_on_ray(model_path, [next(parts.glob("test/*/*"))]))
