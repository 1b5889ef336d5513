"""Retraining beside a running line, and changing its model."""

import multiprocessing
import os
import threading
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any

from coilsight.errors import CoilsightError, InputError
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.recognition.decision import Decision
from coilsight.store.database import Row
from coilsight.store.store import Store
from coilsight.workflows.retrain import retrain, stored_model

if TYPE_CHECKING:
    from coilsight.line.line import Line


def _retrain_apart(answer: Connection, arguments: dict[str, Any]) -> None:
    """Runs in a process of its own at the lowest priority, so that it takes neither the line's cores nor its GIL."""
    if hasattr(os, "nice"):
        os.nice(19)
    try:
        answer.send({"state": "done", "model": retrain(**arguments, threads=1).model_id})
    except CoilsightError as error:
        answer.send({"state": "failed", "error": str(error)})


class Models:
    """The models of a store, and which one its line runs. Without a line, the one that ran last stands in."""

    def __init__(self, store: Store, line: "Line | None") -> None:
        self._store, self._line = store, line
        self._lock = threading.Lock()
        self._trainer: BaseProcess | None = None
        self._training: Row = {"state": "idle"}

    @property
    def active(self) -> str | None:
        if self._line:
            return self._line.model_id
        return next((switch["model"] for switch in self._store.documents.switches()), None)

    def decision(self) -> Decision | None:
        """The rule of the active model."""
        model = (
            self._line.model if self._line else (active := self.active) and stored_model(self._store, active)
        )
        return model.decision if model else None

    def resume(self) -> None:
        """Before the line starts, put back the model that a person last chose, unless its file names a new one."""
        line = self._needed_line()
        history = self._store.documents.switches(line.settings.name)
        from_file = [switch["model"] for switch in history if switch["person"] is None]
        if from_file[:1] != [line.model_id]:
            self._store.documents.switch(line.settings.name, line.model_id, None, "named in the line's file")
        elif history[0]["model"] != line.model_id:
            self._use(history[0]["model"])

    def summary(self) -> Row:
        """The stored models, the `active` and `previous` ones, the `switches` and the state of `training`."""
        training = self._training  # Read first: the list must hold the model of a training that is done.
        switches = self._store.documents.switches(self._line.settings.name if self._line else None)
        return {
            "active": self.active,
            "can_roll_back": bool(self._line and self._earlier(switches)),
            "models": self._store.documents.search("model"),
            "switches": switches,
            "training": training,
        }

    def switch(self, model_id: str | None, person: str, reason: str) -> None:
        """Run another model from the next frame on, and after a restart."""
        line = self._needed_line()
        with self._lock:
            before = line.model, line.model_name, line.model_id
            self._use(model_id)
            try:
                self._store.documents.switch(line.settings.name, model_id, person, reason)
            except CoilsightError:
                line.use_model(*before)
                raise

    def roll_back(self, person: str, reason: str) -> None:
        """Go back to the model that ran before this one."""
        if not (earlier := self._earlier(self._store.documents.switches(self._needed_line().settings.name))):
            raise InputError("the line has run no other model")
        self.switch(earlier[0], person, reason or "rolled back")

    def start_training(self, false_alarms: float | None) -> None:
        """Retrain on the labels in the background."""
        arguments: Row = {
            "database": self._store.database.url,
            "old_id": self.active,
            "false_alarms": false_alarms,
        }
        if self._line and self._line.model is None:
            settings = self._line.settings
            size = next((camera.pixel_mm for camera in settings.cameras if camera.side != "both"), None)
            arguments |= {"detector": EdgeDetector(settings.threshold), "pixel_size": size}
        with self._lock:
            if self._training["state"] == "running":
                raise InputError("a model is being trained; wait for it")
            context = multiprocessing.get_context("spawn")
            answers, answer = context.Pipe(duplex=False)
            self._trainer = context.Process(target=_retrain_apart, args=(answer, arguments), daemon=True)
            self._trainer.start()
            answer.close()
            self._training = {"state": "running"}
            threading.Thread(target=self._await_answer, args=(self._trainer, answers), daemon=True).start()

    def close(self) -> None:
        if self._trainer:
            self._trainer.terminate()

    def _await_answer(self, trainer: BaseProcess, answers: Connection) -> None:
        with answers:
            try:
                self._training = answers.recv()
            except EOFError:
                self._training = {
                    "state": "failed",
                    "error": "training stopped unexpectedly; see the station's log",
                }
        trainer.join()

    def _earlier(self, switches: list[Row]) -> list[str | None]:
        return [switch["model"] for switch in switches if switch["model"] != self.active]

    def _use(self, model_id: str | None) -> None:
        if model_id is None:
            self._needed_line().use_model(None)
        else:
            name = self._store.documents.get(model_id)["name"]
            self._needed_line().use_model(stored_model(self._store, model_id), name, model_id)

    def _needed_line(self) -> "Line":
        if self._line is None:
            raise InputError("this station runs no line, so it has no model to change")
        return self._line
