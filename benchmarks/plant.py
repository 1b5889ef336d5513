"""What the links to the plant cost, and how soon an alarm gets through them, all on loopback.

python benchmarks/plant.py links [--alarms N]   needs Mosquitto
unshare -rn python benchmarks/plant.py unpack   pylon is the peer, so it runs only where there is no network
"""

import argparse
import socket
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from asyncua import sync

from coilsight.line.plant.pixel_formats import LAYOUTS, unpack

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.lines import running, until
from support.plant import mosquitto, plc_server, reserved_port, subscriber

ROWS, COLUMNS = 256, 4096
IDLE_S = 4


def unpacking():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("run this under unshare -rn")
    from pypylon import pylon

    converter = pylon.ImageFormatConverter()
    converter.OutputPixelFormat = pylon.PixelType_Mono16
    converter.OutputBitAlignment.Value = "LsbAligned"
    converter.MaxNumThreads.Value = 1
    for name, layout in LAYOUTS.items():
        data = np.random.default_rng(0).bytes(ROWS * COLUMNS // layout.pixels * layout.bytes)
        text = f"{name:13} {rate(partial(unpack, data, name, ROWS, COLUMNS)):6.0f} Mpx/s"
        if layout.kernel:
            kind = getattr(pylon, f"PixelType_{name.replace('Packed', 'packed')}")
            image = pylon.PylonImage()
            image.AttachBytesObject(data, kind, COLUMNS, ROWS, 0)
            text += f", pylon's converter {rate(partial(converter.Convert, image)):6.0f} Mpx/s"
        print(text)


def rate(work):
    return ROWS * COLUMNS * 20 / min(timeit.repeat(work, number=20, repeat=7)) / 1e6


class Watcher:
    """An OPC UA subscriber's handler, which keeps the last value."""

    value = None

    def datachange_notification(self, node, value, data):
        self.value = value


def idle_cores():
    cpu_s = time.process_time()
    time.sleep(IDLE_S)
    return (time.process_time() - cpu_s) / IDLE_S


def links(folder, alarms):
    """Alarms are put on the line's board directly, so that only the way out is timed."""
    with running(folder):
        alone = idle_cores()
    with ExitStack() as stack:
        broker, plc = stack.enter_context(mosquitto(folder)), stack.enter_context(plc_server())
        heard, url = (
            stack.enter_context(subscriber(broker)),
            f"opc.tcp://127.0.0.1:{stack.enter_context(reserved_port())}",
        )
        settings = {"plc": plc.settings("speed", "weld", alarm_message="result"), "opcua": {"url": url}}
        rig = stack.enter_context(running(folder, mqtt={"port": broker.port}, **settings))
        until(lambda: all(link["ok"] for link in rig.line.status()["plant"].values()))
        print(f"The links take {idle_cores() - alone:.3f} of a core, with the test PLC's share")
        client, watcher = stack.enter_context(sync.Client(url)), Watcher()
        client.create_subscription(10, watcher).subscribe_data_change(client.get_node("ns=2;s=alarm_message"))
        routes = {
            "OPC UA subscriber (10 ms interval)": lambda: watcher.value,
            "PLC variable": lambda: plc.get("result")[0],
            "MQTT subscriber": lambda: (told := heard("alarms")) and told[-1]["message"],
        }
        latencies, random = {route: [] for route in routes}, np.random.default_rng(0)
        for number in range(alarms):
            time.sleep(random.uniform(0.05, 0.3))
            message, began, waiting = f"Alarm {number}", time.monotonic(), dict(routes)
            rig.line._board.hold(number, "blind", "slow_down", message)
            while waiting:
                time.sleep(0.002)
                for route in [route for route, last in waiting.items() if last() == message]:
                    latencies[route].append((time.monotonic() - began) * 1000)
                    del waiting[route]
            rig.line._board.release(number)
    for route, values in latencies.items():
        print(f"{route}: median {np.median(values):.0f} ms, worst {max(values):.0f} ms of {alarms}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=["links", "unpack"])
    parser.add_argument("--alarms", type=int, default=40)
    options = parser.parse_args()
    if options.case == "unpack":
        unpacking()
    else:
        with tempfile.TemporaryDirectory() as folder:
            links(Path(folder), options.alarms)


if __name__ == "__main__":
    main()
