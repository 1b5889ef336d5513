"""Delivering the store's outbox to an MQTT broker, at least once and in order."""

import math
import re
import socket
import ssl
import threading
import time
from contextlib import suppress
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from coilsight.errors import InputError
from coilsight.line.plant.link import RETRY_S, TIMEOUT_S, Health
from coilsight.line.plant.messages import outbox_message, status_fields, status_message
from coilsight.line.plant.outputs import Outputs, Value
from coilsight.line.plant.settings import MqttSettings
from coilsight.store.database import StoreError
from coilsight.store.outbox import Outbox

_POLL_S = 0.1
_LOOK_S, _STATUS_S = 0.5, 10.0
"""The status is looked at this often, and sent when it has changed or is this old."""
_ANSWER_S = 30.0
_BATCH = 100


class MqttLink:
    """Each connection gets a new client. What it leaves unconfirmed is still in the outbox, and nowhere else."""

    def __init__(self, settings: MqttSettings, line_name: str, outbox: Outbox, outputs: Outputs) -> None:
        self._port = settings.port or (8883 if settings.uses_tls else 1883)
        self.health = Health(f"the MQTT broker at {settings.host}:{self._port}")
        self._settings, self._line, self._outbox, self._outputs = settings, line_name, outbox, outputs
        self._topic = settings.topic or "coilsight/" + re.sub(r"[^\w.-]+", "-", line_name)
        self._password = settings.read_password()
        self._tls = _tls_context(settings) if settings.uses_tls else None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="line MQTT", daemon=True)
        self._answers: dict[int | None, ReasonCode] = {}
        """The broker's, by message; None is the request to connect."""
        outbox.enabled = True

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Deliver what is waiting, if the broker is there, and say goodbye."""
        self._stop.set()
        self._thread.join(2 * TIMEOUT_S)

    def _run(self) -> None:
        while not self._stop.is_set():
            client = self._client()
            try:
                client.connect(self._settings.host, self._port, self._settings.keepalive_s)
                self._await(client, [None])
                self._serve(client)
            except Exception as error:  # The messages are safe, and the next try may succeed.
                self.health.set(getattr(error, "strerror", None) or str(error) or type(error).__name__)
            finally:
                if connection := client.socket():
                    connection.close()
            self._stop.wait(RETRY_S)

    def _client(self) -> paho.Client:
        settings, self._answers = self._settings, {}
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            settings.client_id or self._topic.replace("/", "-"),
            protocol=paho.MQTTv5 if settings.protocol == "5" else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        client.connect_timeout = TIMEOUT_S
        client.will_set(f"{self._topic}/status", status_message(self._line, None), qos=1, retain=True)
        if settings.user:
            client.username_pw_set(settings.user, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_socket_open = _send_at_once
        client.on_connect = lambda _client, _data, _flags, reason, _: self._answers.update({None: reason})
        client.on_publish = lambda _client, _data, number, reason, _: self._answers.update({number: reason})
        return client

    def _serve(self, client: paho.Client) -> None:
        told: dict[str, Value] = {}
        looked_at = told_at = -math.inf
        while True:
            stopping, now = self._stop.is_set(), time.monotonic()
            if now - looked_at >= _LOOK_S:
                looked_at, status = now, status_fields(self._outputs.values())
                if status != told or now - told_at >= _STATUS_S:
                    self._tell(client, status)
                    told, told_at = status, now
            more = False
            with suppress(StoreError):  # The status tells of it, and nothing leaves the outbox.
                more = self._deliver(client)
            self.health.set()
            if stopping and not more:
                self._tell(client, None)
                client.disconnect()
                return
            if not more:
                self._turn(client)

    def _tell(self, client: paho.Client, status: dict[str, Value] | None) -> None:
        message = status_message(self._line, status)
        self._await(client, [client.publish(f"{self._topic}/status", message, qos=1, retain=True).mid])

    def _deliver(self, client: paho.Client) -> bool:
        """Send the oldest messages, and forget those that the broker accepts. True if more may be waiting."""
        rows = self._outbox.pending(self._line, _BATCH)
        numbers: dict[int | None, int] = {}
        for row in rows:
            topic, retain = f"{self._topic}/{row['topic']}s", row["topic"] == "coil"
            numbers[client.publish(topic, outbox_message(row), qos=1, retain=retain).mid] = row["number"]
        accepted: list[int | None] = []
        try:
            self._await(client, list(numbers), accepted)
        finally:
            if accepted:
                self._outbox.delivered([numbers[each] for each in accepted])
        return len(rows) == _BATCH

    def _await(
        self, client: paho.Client, requests: list[int | None], accepted: list[int | None] | None = None
    ) -> None:
        """Wait for the broker to accept all of the `requests`, adding each that it does to `accepted`."""
        refusal = None
        for request in requests:
            deadline = time.monotonic() + _ANSWER_S
            while request not in self._answers:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"it gave no answer in {_ANSWER_S:g} s")
                self._turn(client)
            if (answer := self._answers.pop(request)).is_failure:
                what = "the connection" if request is None else f"messages to {self._topic}"
                refusal = f"it refuses {what}: {answer}"
            elif accepted is not None:
                accepted.append(request)
        if refusal:
            raise PermissionError(refusal)

    def _turn(self, client: paho.Client) -> None:
        """Let the client read and write. An answer that came just before the connection broke is heard first."""
        heard = len(self._answers)
        if client.loop(_POLL_S) != paho.MQTT_ERR_SUCCESS and len(self._answers) == heard:
            raise ConnectionError("the connection was lost")


def _send_at_once(client: paho.Client, data: Any, connection: Any) -> None:
    """A second small message would otherwise wait 40 ms for the first to be acknowledged."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    """It checks the broker's certificate and name, against `ca_file` or else the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.certificate:
            context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        files = ", ".join(
            str(path) for path in (settings.ca_file, settings.certificate, settings.key) if path
        )
        raise InputError(f"[mqtt] cannot use {files} ({error.strerror}); give PEM files") from error
    return context
