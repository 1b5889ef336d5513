"""Retraining beside a running line, and changing its model."""

import json
import subprocess
import sys
import threading
import warnings
from dataclasses import astuple
from functools import lru_cache
from typing import TYPE_CHECKING

from coilsight.errors import CoilsightError, InputError
from coilsight.recognition.decision import Decision
from coilsight.store.database import Row
from coilsight.store.store import Store
from coilsight.workflows.retrain import stored_model

if TYPE_CHECKING:
    from coilsight.line.line import Line

NICENESS = 19


class Models:
    """The models of a store, and which one its line runs. Without a line, the one that ran last stands in."""

    def __init__(self, store: Store, line: "Line | None") -> None:
        self._store, self._line = store, line
        self._stored_decision = lru_cache(1)(lambda model_id: stored_model(store, model_id).decision)
        self._lock = threading.Lock()
        self._trainer: subprocess.Popen[str] | None = None
        self._training: Row = {"state": "idle"}

    @property
    def active(self) -> str | None:
        if self._line:
            return self._line.model_id
        return next((switch["model"] for switch in self._store.documents.switches()), None)

    def decision(self) -> Decision | None:
        """The rule of the active model."""
        if self._line:
            return self._line.model.decision if self._line.model else None
        return self._stored_decision(active) if (active := self.active) else None

    def resume(self) -> None:
        """Before the line starts, put back the model that a person last chose, unless its file names a new one."""
        line = self._needed_line()
        history = self._store.documents.switches(line.settings.name)
        from_file = [switch["model"] for switch in history if switch["person"] is None]
        if from_file[:1] != [line.model_id]:
            self._store.documents.switch(line.settings.name, line.model_id, None, "named in the line's file")
        elif history[0]["model"] != line.model_id:
            try:
                self._use(history[0]["model"])
            except InputError as error:  # Only a running station could switch back.
                reason = f"the model chosen last no longer fits the line: {error}"
                warnings.warn(reason, stacklevel=2)
                self._store.documents.switch(line.settings.name, line.model_id, None, reason)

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
        order: Row = {
            "database": self._store.database.url,
            "old_id": self.active,
            "false_alarms": false_alarms,
        }
        if self._line:
            settings = self._line.settings
            sizes = (astuple(camera.pixel_mm) for camera in settings.cameras if camera.side != "both")
            order |= {"threshold": settings.threshold, "pixel_size": next(sizes, None)}
        with self._lock:
            if self._training["state"] == "running":
                raise InputError("a model is being trained; wait for it")
            command = [sys.executable, "-P", "-m", "coilsight.station.trainer"]
            self._trainer = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            self._training = {"state": "running"}
            threading.Thread(target=self._train, args=(self._trainer, order), daemon=True).start()

    def close(self) -> None:
        if self._trainer:
            self._trainer.terminate()

    def _train(self, trainer: "subprocess.Popen[str]", order: Row) -> None:
        answer = trainer.communicate(json.dumps(order | {"niceness": NICENESS}))[0]
        failure = {"state": "failed", "error": "training stopped unexpectedly; see the station's log"}
        self._training = failure if trainer.returncode else json.loads(answer.splitlines()[-1])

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
