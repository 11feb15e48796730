"""False alarms and time to detection of the station's control charts, by simulation.

    python benchmarks/line_alarms.py

Each run freezes its own baseline from simulated parts, then feeds the charts that a station runs, with the
default settings. Every alarm of any chart counts: three defect kinds and the downgrade rate, each by line,
machine, batch and hour, and runs of rejects.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from statistics import median, quantiles

from rakelight.line.charts import Baseline, Charts, metrics_of
from rakelight.line.config import AlarmConfig
from rakelight.line.records import Alarm, Record

KINDS, SHARES = ("scratch", "spot", "crack"), (6, 3, 1)


class Line:
    """A part a second, in batches of 500. `wander` is how much the rate differs from tray to tray of 100."""

    def __init__(self, seed: int, machines: int, wander: float = 0) -> None:
        self.chance, self.machines, self.wander = random.Random(seed), machines, wander
        self.numbers = count(self.chance.randrange(3600))
        self.factor = 1.0
        config, streams = AlarmConfig(), defaultdict(dict)
        learnt = islice(self.parts(0.02), config.baseline_parts)
        self.baseline = Baseline.of(
            [metrics_of(r.verdict, r.downgraded, r.defects) for r in learnt], config, 0
        )
        self.charts = Charts(config, streams.__getitem__)

    def parts(self, rate: float) -> Iterator[Record]:
        for number in self.numbers:
            if self.wander and number % 100 == 0:
                self.factor = self.chance.gammavariate(self.wander**-2, self.wander**2)
            bad = self.chance.random() < rate * self.factor
            yield Record(
                number, 1000 * number, "s", "p", "", "", batch=f"B{number // 500}",
                machine=f"M{number % self.machines}", rules_version="", deadline=0,
                verdict="fail" if bad else "pass", downgraded=bad,
                defects=tuple(self.chance.choices(KINDS, SHARES)) if bad else (),
            )  # fmt: skip

    def alarms(self, rate: float, parts: int) -> Iterator[int]:
        """The number of each part that raises an alarm."""
        for number, record in enumerate(islice(self.parts(rate), parts), 1):
            yield from (number for said in self.charts.feed(record, self.baseline) if isinstance(said, Alarm))


def simulate(runs: int, parts: int, machines: int, wander: float = 0) -> tuple[float, list[int]]:
    """False alarms in 10,000 parts at 2 %, and each run's parts to an alarm after a step to 10 %."""
    false, delays = 0, []
    for seed in range(runs):
        line = Line(seed, machines, wander)
        false += len(list(line.alarms(0.02, parts + seed % 100)))
        delays.append(next(line.alarms(0.10, 5000), 5000))
    return 10_000 * false / (runs * parts), delays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    print(
        "| line | false alarms in 10,000 parts | median parts to alarm | 90th percentile |\n|---|---|---|---|"
    )
    for name, machines, wander in (
        ("1 machine", 1, 0),
        ("8 machines", 8, 0),
        ("8, rate wanders ±50 %", 8, 0.5),
    ):
        false, delays = simulate(runs, 10_000, machines, wander)
        print(
            f"| {name} | {false:.2f} | {median(delays):.0f} | {quantiles(delays, n=10)[-1]:.0f} |", flush=True
        )


if __name__ == "__main__":
    main()
