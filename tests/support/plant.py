"""A plant on loopback: Mosquitto, a subscriber, a PLC that is an OPC UA server, and certificates for them."""

import asyncio
import getpass
import json
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest
from asyncua import Client, Server, ua
from paho.mqtt import client as paho
from support.lines import until

PLC_NAMESPACE = "urn:test:plc"
PLC_NODES = {
    "id": ("", ua.VariantType.String),
    "speed": (0.0, ua.VariantType.Float),
    "weld": (False, ua.VariantType.Boolean),
    "beat": (0, ua.VariantType.Int32),
    "action": (0, ua.VariantType.Byte),
    "distance": (0.0, ua.VariantType.Float),
    "ready": (False, ua.VariantType.Boolean),
    "result": ("", ua.VariantType.String),
    "verdict": (0, ua.VariantType.Int32),
    "key": ("", ua.VariantType.String),
}


@contextmanager
def reserved_port():
    """A port that a server can take and give up, while no other test can get it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def program(name):
    return (
        shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is not installed")
    )


def certificate(folder, name):
    """A self-signed certificate and its key, made as docs/opcua.md says."""
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    command += ["-addext", f"subjectAltName=URI:urn:coilsight:{name},IP:127.0.0.1"]
    subprocess.run([*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    return paths


class Broker:
    """Mosquitto, which keeps its subscribers' sessions over a restart."""

    def __init__(self, folder, port, options):
        self.port, self._file, self._process = port, folder / "mosquitto.conf", None
        lines = [f"user {getpass.getuser()}", "persistence true", f"persistence_location {folder}/"]
        self._file.write_text("\n".join([*lines, f"listener {port} 127.0.0.1", *options, ""]))

    def start(self):
        self._process = subprocess.Popen([program("mosquitto"), "-c", self._file], stderr=subprocess.DEVNULL)
        until(self._listens)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def mosquitto(folder, options=("allow_anonymous true",)):
    with reserved_port() as port:
        broker = Broker(folder, port, options)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


@contextmanager
def subscriber(broker, login=None, ca_file=None):
    """Yields `heard(topic)`: the messages so far, of a lasting session."""
    messages, subscribed = [], threading.Event()
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "subscriber", clean_session=False)
    client.on_connect = lambda *_: client.subscribe("coilsight/#", qos=1)
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _, __, message: messages.append((message.topic, json.loads(message.payload)))
    client.reconnect_delay_set(0.1, 0.2)
    if login:
        client.username_pw_set(*login)
    if ca_file:
        client.tls_set(ca_file)
    client.connect_async("127.0.0.1", broker.port)
    client.loop_start()
    try:
        until(subscribed.is_set)
        yield lambda topic: [body for name, body in list(messages) if name == f"coilsight/Line/{topic}"]
    finally:
        client.disconnect()
        client.loop_stop()


class Plc:
    """An OPC UA server on a thread of its own, with the variables `PLC_NODES`."""

    def __init__(self, port, loop, prepare):
        self.url, self._loop, self._up = f"opc.tcp://127.0.0.1:{port}", loop, False
        self._server = Server()
        self._run(self._build(prepare))

    def settings(self, *inputs, **write):
        names = {"coil_id": "id", "speed": "speed", "weld": "weld", "heartbeat": "beat"}
        nodes = {name: f"nsu={PLC_NAMESPACE};s={names[name]}" for name in inputs}
        write = {name: f"ns=2;s={node}" for name, node in write.items()}
        return {"url": self.url, "speed_unit": "m/min", **nodes, "write": write}

    def start(self):
        if not self._up:
            self._run(self._server.start())
        self._up = True

    def stop(self):
        if self._up:
            self._run(self._server.stop())
        self._up = False

    def set(self, status=ua.StatusCodes.Good, **values):
        for name, value in values.items():
            data = ua.DataValue(ua.Variant(value, PLC_NODES[name][1]), ua.StatusCode(status))
            self._run(self._server.write_attribute_value(ua.NodeId(name, 2), data))

    def get(self, *names):
        return tuple(self._server.read_attribute_value(ua.NodeId(name, 2)).Value.Value for name in names)

    def record(self, trigger, name):
        """A growing list of the values that `name` had whenever `trigger` changed, as a PLC's program would take."""
        taken = []

        async def take(handle, value):
            taken.extend(self.get(name))

        self._server.iserver.aspace.add_datachange_callback(
            ua.NodeId(trigger, 2), ua.AttributeIds.Value, take
        )
        return taken

    def reset(self):
        self.set(**{name: value for name, (value, _) in PLC_NODES.items()})

    async def _build(self, prepare):
        await self._server.init()
        self._server.set_endpoint(self.url)
        index = await self._server.register_namespace(PLC_NAMESPACE)
        for name, (value, kind) in PLC_NODES.items():
            node = await self._server.nodes.objects.add_variable(ua.NodeId(name, index), name, value, kind)
            await node.set_writable()
        await prepare(self._server)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(120)


@contextmanager
def plc_server(identity=None):
    """With an `identity`, the PLC offers encrypted endpoints too."""

    async def prepare(server):
        if identity:
            await server.load_certificate(identity[0], "pem")
            await server.load_private_key(identity[1], format="pem")

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    with reserved_port() as port:
        plc = Plc(port, loop, prepare)
        try:
            plc.start()
            yield plc
        finally:
            plc.stop()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def as_client(url, work, user=None, password="", security=None):
    """What `await work(line)` returns in a session with the line's server, where `line` is its object."""

    async def session():
        client = Client(url, timeout=60, watchdog_intervall=60)
        if user:
            client.set_user(user)
            client.set_password(password)
        if security:
            await client.set_security(*security)
        async with client:
            index = await client.get_namespace_index("urn:coilsight:outputs")
            return await work(await client.nodes.objects.get_child(f"{index}:line"))

    return asyncio.run(session())


def read_outputs(url, **login):
    """The variables of the line's server, by name."""

    async def read(line):
        return {node.nodeid.Identifier: await node.read_value() for node in await line.get_children()}

    return as_client(url, read, **login)
