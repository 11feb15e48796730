"""Records and alarms to an MQTT broker. An event leaves the outbox only when the broker has confirmed it."""

import json
import re
import socket
import ssl
import threading
from collections.abc import Callable
from typing import Any, Self

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from rakelight.core.errors import ConfigError
from rakelight.line.connectors.config import MqttConfig
from rakelight.line.records import Event

_SECONDS_TO_CONFIRM = 5


class Publisher:
    """Use as a context manager. `report` hears of each fault, and gets None when the broker is back."""

    def __init__(self, config: MqttConfig, station: str, report: Callable[[str | None], None]) -> None:
        self._prefix = f"{config.topic.rstrip('/')}/{re.sub('[/+#]', '_', station)}"
        self._address = (config.host, config.port or (8883 if config.tls else 1883))
        self._broker = "MQTT broker {}:{}".format(*self._address)
        self._report = report
        self._confirmed: dict[int, ReasonCode] = {}
        self._changed = threading.Condition()
        self._accepted = self._refusing = self._stopping = False
        self._announcing = True
        self._announcement: int | None = None
        # Only MQTT 5 says so when the broker's access rules discard a message.
        self._client = client = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        if config.username:
            file = config.password_file
            password = file.read_text("utf-8-sig").strip("\r\n") if file else None
            client.username_pw_set(config.username, password)
        if config.tls:
            try:
                client.tls_set_context(ssl.create_default_context(cafile=config.ca_file))
            except OSError as error:
                raise ConfigError(f"connectors.mqtt.ca_file: {config.ca_file}: {error.strerror}") from None
        client.will_set(f"{self._prefix}/status", "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 5)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: report(f"{self._broker}: {self._unreachable(config)}")
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish
        client.on_socket_open = lambda _client, _data, link: link.setsockopt(  # type: ignore[attr-defined]
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )

    @staticmethod
    def _unreachable(config: MqttConfig) -> str:
        return "cannot connect" + (", or its certificate is not trusted" if config.tls else "")

    def __enter__(self) -> Self:
        self._client.connect_async(*self._address, keepalive=15)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))
        self._client.loop_stop()

    def send(self, event: Event) -> None:
        """Publish at QoS 1, or raise so that the outbox tries again."""
        with self._changed:
            self._confirmed.clear()
            self._changed.wait_for(lambda: self._client.is_connected() or self._stopping, 1)
        if self._stopping or not self._client.is_connected():
            raise ConnectionError(f"{self._broker} is not connected")
        body = json.dumps(
            {"id": event.id, "topic": event.topic, event.topic: event.payload}, ensure_ascii=False
        )
        number = self._client.publish(f"{self._prefix}/{event.topic}", body, qos=1).mid
        with self._changed:
            self._changed.wait_for(lambda: number in self._confirmed or self._stopping, _SECONDS_TO_CONFIRM)
            answer = self._confirmed.get(number)
        if answer is None:
            raise ConnectionError(f"{self._broker} did not confirm the message")
        if answer.is_failure:
            self._refusing = True
            self._report(problem := f"{self._broker} refuses {self._prefix}/{event.topic}: {answer}")
            raise ConnectionError(problem)
        if self._refusing:
            self._refusing = False
            self._report(None)

    def _on_connect(
        self, client: paho.Client, _data: Any, _flags: Any, answer: ReasonCode, _more: Any
    ) -> None:
        if answer.is_failure:
            self._report(f"{self._broker} refuses the connection: {answer}")
            return
        self._accepted = True
        if not self._refusing:
            self._report(None)
        if self._announcing:
            self._announcement = client.publish(f"{self._prefix}/status", "online", qos=1, retain=True).mid
        with self._changed:
            self._changed.notify_all()

    def _on_disconnect(self, *_: Any) -> None:
        if not (self._accepted or self._stopping):
            self._report(f"{self._broker} hung up without answering. Does it need tls, or lack MQTT 5?")
        self._accepted = False

    def _on_publish(self, _client: Any, _data: Any, number: int, answer: ReasonCode, _more: Any) -> None:
        if number == self._announcement:
            # Mosquitto hangs up after a refusal, so a refused status would keep every record out too.
            self._announcing, self._announcement = not answer.is_failure, None
        with self._changed:
            self._confirmed[number] = answer
            self._changed.notify_all()
