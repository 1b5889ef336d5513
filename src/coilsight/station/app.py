"""The station as an ASGI application: its pages, API and metrics behind the guard."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from coilsight import __version__
from coilsight.errors import CoilsightError
from coilsight.station.coil_routes import coil_routes
from coilsight.station.guards import Access, Guard
from coilsight.station.line_routes import Watch, line_routes
from coilsight.station.metrics import registry
from coilsight.station.models import Models
from coilsight.station.replies import as_json
from coilsight.station.review_routes import review_routes
from coilsight.store.database import NotFoundError, StoreError
from coilsight.store.store import Store

if TYPE_CHECKING:
    from coilsight.line.line import Line


def create_app(store: Store, line: "Line | None" = None, access: Access | None = None) -> FastAPI:
    """The station for a store and, if there is one, its line, which the caller starts afterwards.

    The line gets back the model that a person last switched it to.
    """
    models, watch, collectors = Models(store, line), Watch(line), registry(store, line)
    if line:
        models.resume()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(watch.run())
        yield
        watching.cancel()
        models.close()

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="coilsight",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        telemetry={"auto_configure": False},
    )
    for routes in (
        coil_routes(store, models),
        line_routes(store, watch),
        review_routes(store, models),
        _pages(app, line),
    ):
        app.include_router(routes)

    @app.get("/metrics", tags=["Metrics"])
    def metrics() -> Response:
        """The line, its cameras and the store, in Prometheus's text format."""
        return Response(generate_latest(collectors), media_type=CONTENT_TYPE_LATEST)

    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (CoilsightError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error)
    app.add_middleware(Guard, access=access or Access())
    return app


async def _error(request: Request, error: Exception) -> Response:
    """Every refusal is `{"error": one line}`."""
    if isinstance(error, RequestValidationError):
        problems = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors()[:3])
        return as_json({"error": "; ".join(problems)}, 400)
    if isinstance(error, HTTPException):
        return as_json({"error": error.detail}, error.status_code)
    status = 503 if isinstance(error, StoreError) else 404 if isinstance(error, NotFoundError) else 400
    return as_json({"error": str(error)}, status)


def _pages(app: FastAPI, line: "Line | None") -> APIRouter:
    """The pages are frames, which their scripts fill from the API."""
    routes = APIRouter(include_in_schema=False)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("coilsight.station"), autoescape=True, undefined=jinja2.StrictUndefined
    )

    def page(name: str, request: Request, **values: Any) -> Response:
        template = templates.get_template(f"{name}.html")
        return HTMLResponse(template.render(page=name, line=line, user=request.scope["user"], **values))

    @routes.get("/")
    def live(request: Request) -> Response:
        return page("live", request) if line else RedirectResponse("/coils")

    @routes.get("/coils")
    def coils(request: Request) -> Response:
        return page("coils", request)

    @routes.get("/coils/{key}")
    def coil(key: str, request: Request) -> Response:
        return page("coil", request, key=key)

    @routes.get("/review")
    def review(request: Request) -> Response:
        return page("review", request)

    @routes.get("/health")
    def health(request: Request) -> Response:
        return page("health", request)

    @routes.get("/api")
    def api(request: Request) -> Response:
        return page("api", request)

    return routes
