"""How long each page takes, from request to last byte, with a million records.

    python benchmarks/line_pages.py MODEL [--records 1000000] [--data FOLDER] [--database URL]

The records are synthetic and have no photos: 90 days, 8 machines, 3 products, batches of 500, trays of 20.
With --data the filled database is kept there, and used again.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from line_http import station
from sqlalchemy import func, select

from rakelight.core.progress import track
from rakelight.line import counting
from rakelight.line.config import AlarmConfig
from rakelight.line.records import Record, Shot, iso, now
from rakelight.line.store import schema, tallies
from rakelight.line.store.database import Database, database_url

PRODUCTS, DAYS, AT_A_TIME = ("gears", "spools", "washers"), 90, 10_000
OUTCOMES = {  # verdict, grade, defects, and why it is picked for review: parts in a thousand
    ("pass", "A", (), None): 900,
    ("pass", "A", (), "sample"): 19,
    ("pass", "B", ("spot",), "downgraded"): 30,
    ("fail", "reject", ("scratch",), "downgraded"): 20,
    ("fail", "reject", ("crack",), "downgraded"): 6,
    ("fail", "reject", ("scratch", "spot"), "downgraded"): 4,
    ("review", None, (), "unsure"): 20,
    ("error", None, (), None): 1,
}


def fill(database: Database, count: int) -> None:
    chance, end = random.Random(0), now()
    scores = {"good": 0.97, "crack": 0.01, "scratch": 0.01, "spot": 0.01}
    shot = Shot("", "part.png", "pass", "no defect found (good, 97%)", {"label": "good", "scores": scores})
    for start in track(range(1, count + 1, AT_A_TIME), "Filling"):
        numbers = range(start, min(start + AT_A_TIME, count + 1))
        outcomes = chance.choices(list(OUTCOMES), list(OUTCOMES.values()), k=len(numbers))
        records = [
            Record(
                n, end - (count - n) * DAYS * tallies.DAY // count, "station",
                PRODUCTS[max(0, n // 500 % 5 - 2)],
                f"P{n}", f"T{n // 20}", f"B{n // 500}", f"M{n % 8}", "0" * 12, 0, verdict, shot.reason,
                grade=grade, downgraded=picked == "downgraded", defects=defects, picked=picked,
            )
            for n, (verdict, grade, defects, picked) in zip(numbers, outcomes, strict=True)
        ]  # fmt: skip
        rows = [
            {name: getattr(record, name, None) for name in schema.records.c.keys()}  # noqa: SIM118
            | ({"queue": record.picked} if record.id % 4 else {"decision": record.picked and "pass"})
            for record in records
        ]
        same = {"position": 0, "station": "station", "left_pending": False, "result": vars(shot)}
        with database.write() as connection:
            connection.execute(schema.records.insert(), rows)
            connection.execute(
                schema.shots.insert(), [same | {"record_id": n, "request_id": str(n)} for n in numbers]
            )
            tallies.add(connection, records)
    with database.write() as connection:
        counting.freeze(connection, PRODUCTS[0], AlarmConfig())
        if database.shared:  # as its own autovacuum would have by now
            connection.exec_driver_sql("ANALYZE")


def addresses(count: int) -> list[str]:
    middle, month_ago = count // 2, iso(now() - 30 * tallies.DAY)[:10]
    return [
        "/", "/review", "/review?queue=downgraded", f"/parts/{middle}", "/alarms", "/improve", "/station",
        "/dashboard", "/dashboard?period=7d&by=time", "/dashboard?period=90d",
        "/dashboard?period=90d&by=batch",
        "/dashboard?period=90d&by=machine", "/batches", f"/batches?name=B{middle // 500}",
        "/search", f"/search?before={middle}", f"/search?part=P{middle}", f"/search?tray=T{middle // 20}",
        "/search?batch=B1&verdict=fail", f"/search?until={month_ago}", "/search?machine=M3&verdict=error",
        "/search?machine=none&verdict=fail", "/search?machine=M3&verdict=pass&product=none",
        "/search?product=gears&station=none", "/search?verdict=error&product=washers&machine=M1",
        "/api/inspections", "/api/inspections.csv?batch=B1",
    ]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--database", default="")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        data = (options.data or Path(scratch)).absolute()
        with Database(database_url(options.database, data)) as database:
            with database.read() as connection:
                count = connection.scalar(select(func.count()).select_from(schema.records))
            if not count:
                fill(database, count := options.records)
        model = json.dumps(str(options.model.absolute()))
        (data / "station.toml").write_text(
            f'name = "station"\ndata = "."\n[[products]]\nname = "gears"\nmodel = {model}'
        )
        print(f"{count:,} records\n| page | median ms | slowest of 5 |\n|---|---|---|")
        with station(data / "station.toml", "--database", options.database) as (_, http):
            for address in addresses(count):
                times = []
                for _ in range(6):
                    began = time.perf_counter()
                    http.request("GET", address)
                    answer = http.getresponse()
                    assert answer.read() and answer.status == 200, address
                    times.append(1000 * (time.perf_counter() - began))
                print(f"| `{address}` | {median(times[1:]):.0f} | {max(times[1:]):.0f} |", flush=True)


if __name__ == "__main__":
    main()
