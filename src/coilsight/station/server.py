"""Running the station, with a line or on a store alone."""

import socket
import ssl
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING

import uvicorn

from coilsight.errors import CoilsightError, InputError
from coilsight.files import PathLike
from coilsight.station.app import create_app
from coilsight.station.guards import Access, read_users
from coilsight.store.database import DEFAULT_DATABASE
from coilsight.store.store import Store

if TYPE_CHECKING:
    from coilsight.line.line import Line

DEFAULT_PORT = 8000


@dataclass(frozen=True)
class Station:
    """A station that is answering at `url`."""

    url: str
    store: Store
    line: "Line | None"


class _Server(uvicorn.Server):
    """Tells when it has started, or failed to."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.settled = Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            await super().startup(sockets)
        finally:
            self.settled.set()


@contextmanager
def serve(
    line: PathLike | None = None,
    *,
    demo: bool = False,
    database: PathLike | None = None,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    names: Sequence[str] = (),
    users: PathLike | None = None,
    certificate: PathLike | None = None,
    key: PathLike | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Iterator[Station]:
    """Run the station, and the line that a TOML file describes, for the length of a `with` block.

    Args:
        demo: Run a simulated line. Its store is temporary unless `database` is given.
        database: A SQLite file or a URL. It overrides the line's file.
        port: 0 takes any free one.
        names: Further host names by which browsers call the station.
        users: A file of `name:password` lines. Any `host` but loopback needs it, and so do `names`.
        certificate: With its `key`, PEM files for HTTPS.

    >>> with serve(demo=True, port=0) as station:
    ...     print(station.url, station.line.status())
    """
    if line is not None and demo:
        raise InputError("give either a line's file or --demo, not both")
    access = Access(host, tuple(names), {} if users is None else read_users(users))
    _check_certificate(access, certificate, key)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        store, running = _open(stack, line, demo, database, progress)
        config = uvicorn.Config(
            create_app(store, running, access),
            log_level="warning",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
            ssl_certfile=None if certificate is None else str(certificate),
            ssl_keyfile=None if key is None else str(key),
        )
        config.load()
        if running:
            stack.enter_context(running)
        server = _Server(config)
        url = f"http{'s' * bool(certificate)}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        thread = Thread(target=server.run, args=([listener],), name="station")
        thread.start()
        try:
            server.settled.wait()
            if not server.started:
                raise CoilsightError("the station could not start; the lines above say why")
            yield Station(url, store, running)
        finally:
            server.should_exit = True
            thread.join()


def _check_certificate(access: Access, certificate: PathLike | None, key: PathLike | None) -> None:
    if certificate is None:
        if key is not None:
            raise InputError("--key needs its --certificate")
        if not access.is_local:
            warnings.warn("without --certificate, passwords cross the network unencrypted", stacklevel=4)
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    except OSError as error:
        raise InputError(
            f"cannot use the certificate {certificate} with its key ({error}); give PEM files"
        ) from error


def _listen(host: str, port: int) -> socket.socket:
    """Take the port before anything else, so that a second start by mistake does not touch the first one's coil."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(
            f"cannot listen on {host} port {port}: {cause}; choose another --port or --host"
        ) from error
    # Headers and body are sent apart, and would otherwise wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _open(
    stack: ExitStack,
    path: PathLike | None,
    demo: bool,
    database: PathLike | None,
    progress: Callable[[str, float], None] | None,
) -> "tuple[Store, Line | None]":
    if path is None and not demo:
        if database is None and not Path(DEFAULT_DATABASE).exists():
            raise InputError("give a line's file, --demo, or the --database to browse")
        return stack.enter_context(Store(database or DEFAULT_DATABASE, create=False)), None
    from coilsight.line.demo import demo_line
    from coilsight.line.line import Line
    from coilsight.line.settings import read_line

    if path is None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coilsight-demo-")))
        settings = demo_line(folder, progress=progress)
    else:
        folder, settings = Path(path).parent, read_line(path)
    store = stack.enter_context(Store(database or settings.database or folder / DEFAULT_DATABASE))
    stack.enter_context(store.database.claim(settings.name))
    return store, Line(settings, store)
