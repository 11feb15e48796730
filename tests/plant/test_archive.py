import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address

import pytest
from services import HOST, wait_for

from rakelight.core.errors import RakelightError
from rakelight.runtime.archive import predict_on_ray

psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")


def writing_end(pipe):
    with suppress(OSError):  # until someone has opened it to read
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)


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
    names[5:5] = ["stalls.png", "missing.png"]
    os.mkfifo(pipe := tmp_path / "stalls.png")
    command = [sys.executable, "-m", "rakelight", "predict", model_path, *names, "--format", "jsonl"]

    # Any web request that Ray made would land on this socket instead of leaving the machine.
    with socket.create_server((HOST, 0)) as trap:
        proxy = f"http://{HOST}:{trap.getsockname()[1]}"
        settings = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        settings |= {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": HOST, "RAY_ADDRESS": ""}
        settings["HOME"] = str(tmp_path)  # Ray writes a token there
        with psutil.Popen(
            [*command, "--heatmaps", "by-ray", "--ray"], cwd=tmp_path, env=settings, stdout=subprocess.PIPE
        ) as process:
            try:
                held = wait_for(lambda: process.poll() is not None or writing_end(pipe), 180)
                assert process.poll() is None
                addresses, titles = addresses_and_titles(process)
                shutil.copy(tmp_path / names[-1], tmp_path / "whole")
                (tmp_path / "whole").replace(pipe)
                workers = [one for one, title in titles.items() if title.startswith("ray::Map")]
                for worker in workers:
                    worker.kill()
                os.close(held)
                rows, _ = process.communicate(timeout=180)
            finally:
                if process.poll() is None:
                    process.terminate()
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()

    assert workers
    assert addresses and all(address.is_loopback for address in addresses)
    assert not any("dashboard/dashboard.py" in title for title in titles.values())
    plain = subprocess.run([*command, "--heatmaps", "plain"], cwd=tmp_path, stdout=subprocess.PIPE)
    assert (rows, process.returncode) == (plain.stdout, plain.returncode)
    assert len(rows.splitlines()) == len(names)
    drawn = [{p.name: p.read_bytes() for p in (tmp_path / run).iterdir()} for run in ("by-ray", "plain")]
    assert drawn[0] and drawn[0] == drawn[1]


def test_a_ray_client_address_is_explained(model_path, parts, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", f"ray://{HOST}:10001")
    with pytest.raises(RakelightError, match="Run this on a node of the cluster"):
        list(predict_on_ray(model_path, [next(parts.glob("test/*/*"))]))
