"""Makes candidate models, one at a time, in a separate process of low priority."""

import json
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import select

from rakelight.core.errors import DataError, RakelightError
from rakelight.data.dataset import Sample, folded, read_dataset
from rakelight.data.listing import write_table
from rakelight.line.backup import flush
from rakelight.line.errors import BadRequest, Conflict, NotFound, StoreDown
from rakelight.line.improve.comparison import score, unseen
from rakelight.line.improve.lessons import Lessons, is_kept_out
from rakelight.line.products import Product
from rakelight.line.records import now, storable
from rakelight.line.station import Station
from rakelight.line.store.schema import candidates
from rakelight.runtime.model import Model, load

log = logging.getLogger(__name__)


class Workshop:
    def __init__(self, station: Station) -> None:
        self.station = station
        self.database = station.database
        self._mine = candidates.c.station == station.name
        self._scratch = station.config.data / "scratch" / uuid.uuid5(uuid.NAMESPACE_URL, station.name).hex
        self._busy = threading.Lock()
        self._stopping = False
        self._process: subprocess.Popen[bytes] | None = None
        with self.database.write() as connection:
            cut_short = candidates.update().where(self._mine, candidates.c.status == "running")
            connection.execute(cut_short.values(status="failed", message="The station stopped meanwhile."))

    def lessons(self, product: str, view: str) -> Lessons:
        chosen = self.station.lineup.named(product).view(view)
        if chosen.model is None:
            raise BadRequest(f"No model inspects the view '{view}' of '{product}'.")
        return Lessons(self.database, product, chosen)

    def start(self, product: str, view: str, kind: Literal["retrain", "adapt"], who: str) -> int:
        """Begin making a candidate, and return its id."""
        lessons = self.lessons(product, view)
        if not self._busy.acquire(blocking=False):
            raise Conflict("A candidate is already being made. Wait for it, or stop it.")
        try:
            folder = uuid.uuid4().hex[:12]
            insert = candidates.insert().values(
                time=now(), station=self.station.name, product=product, view=lessons.view.name, kind=kind,
                status="running", started_by=who, message="", folder=folder,
            )  # fmt: skip
            with self.database.write() as connection:
                candidate = connection.execute(insert.returning(candidates.c.id)).scalar_one()
        except BaseException:
            self._busy.release()
            raise
        self._stopping = False
        job = (candidate, lessons, kind, self.station.lineup.folder / folder)
        threading.Thread(target=self._work, args=job, name="workshop", daemon=True).start()
        return candidate

    def stop(self) -> None:
        """End the running job, if there is one, and wait for it."""
        self._stopping = True
        if process := self._process:
            process.kill()
        with self._busy:
            pass

    def listed(self, product: str, view: str) -> list[dict[str, Any]]:
        query = select(candidates).where(
            self._mine, candidates.c.product == product, candidates.c.view == view
        )
        with self.database.read() as connection:
            rows = connection.execute(query.order_by(candidates.c.id.desc()).limit(20)).mappings().all()
        return [self._with_progress(dict(row)) for row in rows]

    def get(self, candidate: int) -> dict[str, Any]:
        with self.database.read() as connection:
            query = select(candidates).where(self._mine, candidates.c.id == candidate)
            if row := connection.execute(query).mappings().first():
                return self._with_progress(dict(row))
        raise NotFound(f"This station has no candidate {candidate}.")

    def promote(self, candidate: int, who: str) -> Product:
        row = self.get(candidate)
        if row["status"] != "ready":
            raise Conflict(f"Candidate {candidate} is {row['status']}, not ready.")
        lineup = self.station.lineup
        return lineup.promote(row["product"], row["view"], lineup.folder / row["folder"], who)

    def find_model(self, version: str | None) -> Model | None:
        """The model of this version, if it is still on this station."""
        if model := self.station.lineup.loaded(version):
            return model
        query = select(candidates.c.folder).where(self._mine, candidates.c.version == version)
        with self.database.read() as connection:
            folder = version and connection.scalar(query)
        return load(self.station.lineup.folder / folder) if folder else None

    def _with_progress(self, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"message": self._said()[-1]} if row["status"] == "running" else row

    def _said(self) -> list[str]:
        try:
            return (self._scratch / "log").read_text("utf-8", "replace").strip().splitlines() or [""]
        except OSError:
            return [""]

    def _work(self, candidate: int, lessons: Lessons, kind: str, out: Path) -> None:
        try:
            shutil.rmtree(self._scratch, ignore_errors=True)
            for folder in (self._scratch, out.parent):
                folder.mkdir(parents=True, exist_ok=True)
            result = {"status": "ready", **self._make(lessons, kind, out)}
        except Exception as error:
            if not isinstance(error, RakelightError | OSError):
                log.exception("Making a candidate failed")
            result = {"status": "failed", "message": storable(str(error))}
            shutil.rmtree(out, ignore_errors=True)
        shutil.rmtree(self._scratch, ignore_errors=True)
        try:
            while not self._finish(candidate, result) and not self._stopping:
                time.sleep(1)
        finally:
            self._busy.release()

    def _finish(self, candidate: int, result: dict[str, Any]) -> bool:
        with suppress(StoreDown):
            with self.database.write() as connection:
                connection.execute(candidates.update().where(candidates.c.id == candidate).values(result))
            return True
        return False

    def _make(self, lessons: Lessons, kind: str, out: Path) -> dict[str, Any]:
        live = lessons.view.model
        assert live is not None
        reviewed = list(lessons.write_reviewed(self._scratch / "reviewed"))
        if kind == "retrain":
            taught = [sample for sample in reviewed if not is_kept_out(sample)]
            write_table(self._scratch / "train.csv", self._training_set(lessons, live, taught))
            self._run("retrain", live.path, self._scratch / "train.csv", "--out", out)
        else:
            recent = self._scratch / "recent"
            if not lessons.write_recent(recent, self.station.config.alarms.drift_photos):
                raise DataError("There are no recent photos to adapt to.")
            self._run("adapt", live.path, recent, "--out", out)
        said, made = "\n".join(self._said()[-40:]), load(out)
        fair = unseen(reviewed, [live, made])
        comparison: dict[str, Any] = {"photos": len(fair), "parts": len({sample.part for sample in fair})}
        comparison |= {"against": live.version, "verified": made.manifest.verified}
        if fair:
            comparison |= {"live": self._score(live, fair), "candidate": self._score(made, fair)}
        flush(out)  # a promoted model must survive a power cut, or the station could not start
        return {"version": made.version, "comparison": comparison, "message": storable(said)}

    def _training_set(self, lessons: Lessons, live: Model, reviewed: list[Sample]) -> list[Sample]:
        added = [*lessons.write_uploaded(self._scratch / "uploaded"), *reviewed]
        first = self.station.lineup.configured[lessons.product, lessons.view.name].manifest.provenance.data
        source = lessons.view.checks.photos or (first if first and Path(first).exists() else None)
        samples = [*(read_dataset(source) if source else []), *added]
        present = {folded(sample.label or "") for sample in samples}
        needed = live.manifest.good if live.manifest.task == "good only" else live.manifest.labels
        if missing := [label for label in needed if folded(label) not in present]:
            raise DataError(
                f"There are no photos of {', '.join(missing)}, so the new model would forget them. Upload "
                "some, or set `photos` in the station's file to the data that the model was taught on."
            )
        if not added:
            raise DataError("There is nothing new to learn from. Upload or review some photos first.")
        return [replace(s, value=None) if lessons.view.labels else replace(s, label=None) for s in samples]

    def _score(self, model: Model, samples: Sequence[Sample]) -> dict[str, Any]:
        write_table(self._scratch / "test.csv", samples)
        output = self._run("predict", model.path, self._scratch / "test.csv", "--format", "jsonl", allowed=1)
        return score(samples, [json.loads(line) for line in output.splitlines()], model.manifest.good)

    def _run(self, *arguments: object, allowed: int = 0) -> bytes:
        with (self._scratch / "log").open("wb") as errors:
            self._process = process = subprocess.Popen(
                [sys.executable, "-m", "rakelight", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
            )
        if self._stopping:
            process.kill()
        if hasattr(os, "setpriority"):
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, process.pid, 10)
        output, _ = process.communicate()
        if self._stopping:
            raise RakelightError("Stopped.")
        if process.returncode not in (0, allowed):
            said = "\n".join(self._said()[-20:])
            raise RakelightError(said.rpartition("Error: ")[2] or f"It ended with {process.returncode}.")
        return output
