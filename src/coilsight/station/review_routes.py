"""The API for labels and models."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from coilsight.schema import name_key
from coilsight.station.models import Models
from coilsight.station.replies import Body, DefectNumber, Signed, as_download, as_json
from coilsight.store.store import Store
from coilsight.workflows.review import label_choices, review_queue


class Explained(Signed):
    reason: str = Field("", max_length=2000)


class Label(Explained):
    label: str | None = Field(
        min_length=1, max_length=100, description="A class; `none` is harmless; null takes it back."
    )


class Switch(Explained):
    model: str = Field(max_length=100)


class Training(Body):
    false_alarms: float | None = Field(
        None, ge=0, le=1, description="The budget, as a rate. Without it, the old one."
    )


def review_routes(store: Store, models: Models) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["Review and models"])

    @routes.get("/review")
    def review(limit: Annotated[int, Query(ge=1, le=500)] = 48) -> Response:
        """The `queue` of candidates to label, most valuable first, the `classes` to offer, and the `labels` so far."""
        decision, labels = models.decision(), store.defects.labels()
        return as_json(
            {
                "queue": review_queue(store, decision, limit=limit),
                "classes": label_choices(store, decision),
                "labels": dict(labels["label"].value_counts().rows()),
            }
        )

    @routes.post("/coils/{key}/defects/{defect}/label")
    def label(key: str, defect: DefectNumber, body: Label, request: Request) -> Response:
        """Give a candidate its true class. It is on disk when the answer comes."""
        known = {name_key(name): name for name in label_choices(store, models.decision())}
        name = body.label and known.get(name_key(body.label), body.label)
        store.defects.label(key, defect, name, body.signer(request), body.reason)
        return as_json({"label": name})

    @routes.get("/models")
    def listing() -> Response:
        """The stored `models` with their held-out comparisons, the `active` one, the `switches`, and `training`."""
        return as_json(models.summary())

    @routes.post("/models/retrain")
    def start_training(body: Training) -> Response:
        """Start training on the labels. `training.state` goes from `running` to `done` or `failed`."""
        models.start_training(body.false_alarms)
        return as_json(models.summary(), 202)

    @routes.post("/models/switch")
    def switch(body: Switch, request: Request) -> Response:
        """Run a stored model, without stopping the line."""
        models.switch(body.model, body.signer(request), body.reason)
        return listing()

    @routes.post("/models/rollback")
    def roll_back(body: Explained, request: Request) -> Response:
        """Go back to the model that ran before this one."""
        models.roll_back(body.signer(request), body.reason)
        return listing()

    @routes.get("/documents/{document}")
    def download(document: str) -> Response:
        """The file of a specification or model, by the ID that a verdict gives."""
        found = store.documents.get(document)
        suffix = "model" if found["content"].startswith(b"PK") else "toml"
        return as_download(found["content"], f"{found['kind']}-{document}.{suffix}")

    return routes
