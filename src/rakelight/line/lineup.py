"""Which product a station runs, and which model each view uses. Both outlast a restart."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rakelight.core.errors import suggestion
from rakelight.line.config import StationConfig
from rakelight.line.errors import BadRequest, Conflict
from rakelight.line.products import Product, load_product
from rakelight.line.records import now
from rakelight.line.store.database import Database, get_state, set_state, state_key, upsert
from rakelight.line.store.schema import rule_sets
from rakelight.runtime.model import Model

if TYPE_CHECKING:
    from rakelight.gauge import Gauge


class Lineup:
    def __init__(self, config: StationConfig, database: Database, station: str) -> None:
        self.folder = config.data / "models"
        self.database = database
        self.station = station
        self.products = {product.name: load_product(product) for product in config.products}
        self._changing = threading.RLock()
        self._report: Callable[..., None] = lambda *_, **__: None
        self.configured = {
            (product.name, name): view.model
            for product in self.products.values()
            for name, view in product.inspectors.items()
            if view.model
        }
        with database.write() as connection:
            stored = get_state(connection, state_key("product", station))
            for product in config.products:
                rules = {"version": product.rules_version, "rules": product.rule_set}
                connection.execute(upsert(connection, rule_sets).values(rules).on_conflict_do_nothing())
        self._current = stored if stored in self.products else config.products[0].name
        for name, view in self.configured:
            if history := self.promotions(name, view):
                self.products[name] = self.products[name].with_model(
                    view, self.folder / history[-1]["folder"]
                )
        for name in self.products:
            self.check(name)

    @property
    def product(self) -> Product:
        return self.products[self._current]

    def named(self, wanted: str | int) -> Product:
        for product in self.products.values():
            if wanted in (product.name, product.number):
                return product
        raise BadRequest(f"There is no product '{wanted}'. {suggestion(str(wanted), self.products)}")

    def loaded(self, version: str | None) -> Model | None:
        live = [view.model for product in self.products.values() for view in product.inspectors.values()]
        return next((m for m in (*live, *self.configured.values()) if m and m.version == version), None)

    def gauge(self, version: str | None) -> "Gauge | None":
        gauges = (view.gauge for product in self.products.values() for view in product.inspectors.values())
        return next((gauge for gauge in gauges if gauge and gauge.version == version), None)

    def report_to(self, report: Callable[..., None]) -> None:
        """Have the results of reference checks raise and clear alarms."""
        self._report = report
        for product in list(self.products.values()):
            self._install(product)

    def switch(self, wanted: str | int) -> Product:
        name = self.named(wanted).name
        with self._changing:
            if name != self._current:
                with self.database.write() as connection:
                    set_state(connection, state_key("product", self.station), name)
                self._current = name
        return self.products[name]

    def check(self, name: str | int) -> Product:
        """Run the reference check. While it fails, every part of the product gets `error`."""
        with self._changing:
            return self._install(self.named(name).rechecked())

    def promotions(self, product: str, view: str) -> list[dict[str, Any]]:
        """The promoted models, oldest first. Putting another model in the station's file starts afresh."""
        with self.database.read() as connection:
            return get_state(connection, self._key(product, view), [])

    def promote(self, product: str, view: str, folder: Path, who: str) -> Product:
        """Swap a model in, once it has passed the reference check. No request waits or is dropped."""
        with self._changing:
            history = self.promotions(product, view)
            if history and history[-1]["folder"] == folder.name:
                raise Conflict("This model is already live.")
            changed = self.named(product).with_model(view, folder).rechecked()
            if changed.problem:
                raise Conflict(f"Not promoted. {changed.problem}")
            return self._keep(changed, view, [*history, {"folder": folder.name, "by": who, "time": now()}])

    def roll_back(self, product: str, view: str) -> Product:
        """Return to the model before the latest promotion."""
        with self._changing:
            history = self.promotions(product, view)
            if not history:
                raise Conflict("The model in the station's file is live, so there is nothing to go back to.")
            history.pop()
            folder = self.folder / history[-1]["folder"] if history else self.configured[product, view].path
            return self._keep(self.named(product).with_model(view, folder).rechecked(), view, history)

    def _key(self, product: str, view: str) -> str:
        if (product, view) not in self.configured:
            raise BadRequest(f"No model inspects the view '{view}' of '{product}'.")
        return state_key("promoted", self.station, product, view, self.configured[product, view].version)

    def _keep(self, product: Product, view: str, history: list[dict[str, Any]]) -> Product:
        with self.database.write() as connection:
            set_state(connection, self._key(product.name, view), history)
        return self._install(product)

    def _install(self, product: Product) -> Product:
        self.products[product.name] = product
        self._report("reference", product.name, product.problem, product=product.name)
        return product
