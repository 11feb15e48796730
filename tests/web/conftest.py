from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from line.rig import configure, start, start_on_each  # noqa: F401

from rakelight.web.app import create_app


@pytest.fixture
def connect():
    """A client of a station's web application, as if that listened on `host`."""
    with ExitStack() as stack:
        yield lambda station, host="127.0.0.1": stack.enter_context(
            TestClient(create_app(station, host), base_url="http://127.0.0.1:8000", follow_redirects=False)
        )
