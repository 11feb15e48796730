"""The station: what the web server and every connector talk to. All its methods are thread-safe."""

import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from rakelight.core.errors import ConfigError, suggestion
from rakelight.core.images import Pixels
from rakelight.core.parallel import cores
from rakelight.line.config import StationConfig
from rakelight.line.errors import BadRequest, Busy, TooLarge
from rakelight.line.filing import Filing, Taken
from rakelight.line.ledger import Arrival, Ledger
from rakelight.line.lineup import Lineup
from rakelight.line.outbox import Outbox, Send, posting
from rakelight.line.products import Product
from rakelight.line.records import MAX_TEXT, Health, Record, Shot, Tags, checked, now, storable
from rakelight.line.store import alarms, inspections
from rakelight.line.store.database import Database, database_url, get_state, state_key
from rakelight.line.store.sole import sole_user
from rakelight.line.watch import HEARTBEAT_S, Watch


class Station:
    def __init__(self, config: StationConfig) -> None:
        self.config = config
        self.name = config.name or "station"
        self._in_flight = 0
        self._counter = threading.Lock()
        self._cores = threading.Semaphore(cores())
        with ExitStack() as stack:
            stack.enter_context(sole_user(config))
            self.database = stack.enter_context(Database(database_url(config.database, config.data)))
            self._refuse_namesake()
            self.lineup = Lineup(config, self.database, self.name)
            self._filing = Filing(self.database, self.name, config.queue)
            stack.callback(self._filing.close)
            self._outbox = Outbox(self.database, self.name)
            for webhook in config.webhooks:
                self.add_sink(webhook.name, stack.enter_context(posting(webhook)), webhook.topics)
            stack.callback(self._outbox.close)
            self._ledger = Ledger(self.database, self._outbox, self.products, config.review_sample)
            self._watch = Watch(config, self._ledger)
            self.lineup.report_to(self._watch.report)
            self._watch.start()
            stack.callback(self._watch.close)
            self._open = stack.pop_all()

    def close(self) -> None:
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def product(self) -> Product:
        return self.lineup.product

    @property
    def products(self) -> dict[str, Product]:
        return self.lineup.products

    def switch(self, product: str | int) -> Product:
        """Change product, by name or number. Parts that are under way finish as what they began as."""
        return self.lineup.switch(product)

    def inspect(self, photo: bytes | Pixels, *, view: str = "", **request: Any) -> Record:
        """Inspect one photo, and return its part's record once both are durable.

        `request` may give the tags (part, tray, batch, machine), the photo's `name`, a `request_id`, a
        `product` other than the current one, and a `deadline` on `time.monotonic()`, after which the
        verdict is `error`. If this raises, nothing may be taken as passed.
        """
        return self._take({view: photo}, whole=False, **request)

    def inspect_part(self, views: Mapping[str, Taken], **request: Any) -> Record:
        """Inspect all of a part's views at once, into one new and finished record."""
        return self._take(views, whole=True, **request)

    def fault(self, reason: str, *, view: str = "", **request: Any) -> Record:
        """Record a view that gave no photo. Without `view`, the part is finished at once."""
        return self._take({view: reason}, whole=False, **request)

    def void(self, request_id: str, reason: str, **request: Any) -> Record:
        """Record that a part was rejected because its answer never reached the line, whatever that was."""
        voided = self._ledger.void(checked("request_id", request_id), storable(reason))
        return voided or self.inspect_part({"": reason}, request_id=request_id, **request)

    def answered(self, request_id: str) -> Record | None:
        """The first answer to this request, if it had one."""
        with self.database.read() as connection:
            return self._ledger.first_answer(connection, checked("request_id", request_id), None)

    def record(self, record_id: int) -> Record:
        with self.database.read() as connection:
            return inspections.get(connection, record_id)

    def observe(self, callback: Callable[[Record], object]) -> None:
        """Call back with each finished record, after it is committed."""
        self._ledger.observers.append(callback)

    def add_sink(self, name: str, send: Send, topics: Collection[str] = ("record", "alarm")) -> None:
        """`send` gets every later event, in order and at least once. If it raises, it is called again."""
        self._outbox.add_sink(name, send, topics)

    def raise_alarm(self, kind: str, message: str, key: str = "") -> None:
        """Alarm once for this kind and key, until `clear_alarm`. Never blocks, even without a database."""
        self._watch.report(kind, key, message)

    def clear_alarm(self, kind: str, key: str = "") -> None:
        self._watch.report(kind, key, None)

    def alarms(self, limit: int = 100, only_open: bool = False) -> list[dict[str, Any]]:
        with self.database.read() as connection:
            return alarms.latest(connection, limit, only_open)

    def settle(self) -> None:
        """Do now what the background does every second: deadlines, counts and alarms."""
        self._watch.settle()

    def health(self) -> Health:
        watch = self._watch
        problems = dict.fromkeys(filter(None, (self.database.problem, watch.problem, self.product.problem)))
        return Health(
            self.name, self.product.name, list(problems),
            self._in_flight, watch.free_bytes, watch.open_alarms, watch.backlog,
        )  # fmt: skip

    def _refuse_namesake(self) -> None:
        if not self.database.shared:
            return
        with self.database.read() as connection:
            beat = get_state(connection, state_key("seen by", self.name), {"host": ""})
        if beat["host"] not in ("", socket.gethostname()) and now() < beat["time"] + 3000 * HEARTBEAT_S:
            raise ConfigError(f"A station named '{self.name}' is running on {beat['host']}. Choose a --name.")

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        with self._counter:
            if self._in_flight >= self.config.queue:
                raise Busy(f"{self._in_flight} inspections are already waiting. Try again shortly.")
            self._in_flight += 1
        try:
            yield
        finally:
            with self._counter:
                self._in_flight -= 1

    def _take(
        self, views: Mapping[str, Taken], *, whole: bool, name: str = "", request_id: str = "",
        product: str | None = None, deadline: float | None = None, **given: str,
    ) -> Record:  # fmt: skip
        began = now()
        due = None if deadline is None else began + int(1000 * (deadline - time.monotonic()))
        tags = Tags(**{tag: checked(tag, text) for tag, text in given.items()})
        request_id = checked("request_id", request_id)
        views = {checked("view", view): photo for view, photo in views.items()} or {"": "No photo was taken."}
        if any(isinstance(p, bytes) and len(p) > self.config.max_upload_bytes for p in views.values()):
            raise TooLarge(f"The photo is over the limit of {self.config.max_upload_mb:g} MB.")
        request = [vars(tags), list(views), product or ""] if request_id else None
        with self._admitted(), self._filing.of(list(views.values()), request) as filed:
            chosen = self._product_for(Tags() if whole else tags, next(iter(views)), product)
            faults_only = all(isinstance(photo, str) for photo in views.values())
            try:
                if len(chosen.views) > 1 and not (whole or tags.part or faults_only):
                    raise BadRequest(f"{chosen.name} has several views, so give `part` to join them.")
                shots = [self._shoot(chosen, view, photo, name) for view, photo in views.items()]
            except BadRequest:  # it may repeat a request from before a change of product
                _, digest = filed()
                with self.database.read() as connection:
                    if request_id and (first := self._ledger.first_answer(connection, request_id, digest)):
                        return first
                raise
            photos, digest = filed()
            arrival = Arrival(began, tags, request_id, digest, photos, due, whole)
            return self._ledger.commit(chosen, arrival, shots)

    def _shoot(self, product: Product, view: str, photo: Taken, name: str) -> Shot:
        image = storable(name)[-MAX_TEXT:]
        if isinstance(photo, str):
            return Shot(view and (product.view(view).name or view), image, "error", storable(photo))
        inspector = product.view(view)
        with self._cores:
            shot, light = inspector.shoot(photo, image or "photo", inspector.name or view)
        if light and inspector.model:
            self._watch.saw_light(product.name, inspector.name, inspector.model, light)
        return shot

    def _product_for(self, tags: Tags, view: str, named: str | None) -> Product:
        if named:
            if named not in self.products:
                raise BadRequest(f"There is no product '{named}'. {suggestion(named, self.products)}")
            return self.products[named]
        current = self.product
        others = [product for product in self.products.values() if product.name != current.name]
        if tags.part and any(len(product.views) > 1 and view in product.views for product in others):
            with self.database.read() as connection:
                begun = self._ledger.open_record(connection, tags, view)
            if begun and view in self.products[begun.product].views:
                return self.products[begun.product]
        return current
