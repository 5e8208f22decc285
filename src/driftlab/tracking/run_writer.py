"""Writes an `Entry` into an MLflow run, and tags the run with any part that failed."""

import json
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from driftlab.tracking.environment import file_store
from driftlab.tracking.messages import Entry
from driftlab.tracking.mlflow_internals import TABLES_TAG
from driftlab.tracking.tags import BUNDLE_TAG, DIGEST_TAG, ID_TAG, NOT_LOGGED_PREFIX
from driftlab.tracking.trace_writer import delete_traces, log_traces
from driftlab.tracking.values import error_line

BUNDLE_FOLDER = "bundle"


@dataclass
class RunWriter:
    client: MlflowClient
    run: Run
    entry: Entry
    progress: Callable[[], None]

    def log(self, linked: Sequence[Run]) -> None:
        """Log every part. Only a failure to log the values or the artifacts raises an error."""
        self._log_part("values", lambda: self._values(linked), essential=True)
        self._log_part("artifacts", self._artifacts, essential=True)
        for name, write in self._optional_parts().items():
            self._log_part(name, write)
        if self.entry.digest:  # last, so that a half-logged run is logged again by `sync`
            self._tag(DIGEST_TAG, self.entry.digest)

    def log_missing(self) -> None:
        """Retry the optional parts that failed when the same entry was logged before."""
        for name, write in self._optional_parts().items():
            if NOT_LOGGED_PREFIX + name in self.run.data.tags:
                self._log_part(name, write)

    def _optional_parts(self) -> dict[str, Callable[[], str | None]]:
        return {"dataset": self._dataset, "prompts": self._prompts, "traces": self.log_traces}

    def _log_part(
        self, name: str, write: Callable[[], str | None], *, essential: bool = False
    ) -> None:
        """Call `write`, and tag the run with its error, or with the reason that it returns."""
        try:
            reason = write()
        except Exception as error:
            if essential:
                with suppress(Exception):
                    self._set_not_logged(name, error_line(error))
                raise
            reason = error_line(error)
        self._set_not_logged(name, reason)
        self.progress()

    def _set_not_logged(self, name: str, reason: str | None) -> None:
        if reason:
            self._tag(NOT_LOGGED_PREFIX + name, reason)
        elif NOT_LOGGED_PREFIX + name in self.run.data.tags:
            self.client.delete_tag(self.run.info.run_id, NOT_LOGGED_PREFIX + name)

    def _tag(self, name: str, value: str) -> None:
        self.client.set_tag(self.run.info.run_id, name, value)

    def _values(self, linked: Sequence[Run]) -> None:
        entry, known = self.entry, self.run.data.params
        tags, note = dict(entry.tags), entry.note
        if entry.traces:
            tags.pop("traces", None)  # this tag counts the traces, so it is set after them
        if entry.bundle:
            tags[BUNDLE_TAG] = entry.bundle
        if entry.tables:
            listed = [{"path": path, "type": "table"} for path in entry.tables]
            tags[TABLES_TAG] = json.dumps(listed)
        if entry.links:
            tags["linked_runs"] = ",".join(found.info.run_id for found in linked)
        for found in linked:
            address = f"#/experiments/{found.info.experiment_id}/runs/{found.info.run_id}"
            note += f"\n\n[{found.data.tags[ID_TAG]}]({address})"
        if note:
            tags["mlflow.note.content"] = note
        at = entry.ended_ms or int(time.time() * 1000)
        metrics = [Metric(name, value, at, 0) for name, value in entry.metrics.items()]
        for name, points in entry.series.items():
            metrics += [Metric(name, value, when, step) for when, step, value in points]
        self.client.log_batch(
            self.run.info.run_id,
            metrics=metrics,
            # Params cannot change, and `mlflow run` logs its own first.
            params=[Param(k, v) for k, v in entry.params.items() if k not in known],
            tags=[RunTag(*tag) for tag in tags.items()],
        )

    def _artifacts(self) -> None:
        entry, run_id = self.entry, self.run.info.run_id
        with tempfile.TemporaryDirectory(prefix="driftlab-") as scratch:
            texts = entry.texts | {path: _table_json(rows) for path, rows in entry.tables.items()}
            for name, text in texts.items():
                Path(scratch, name).write_text(text, "utf-8", "backslashreplace")
            if texts:
                self.client.log_artifacts(run_id, scratch)
        if entry.bundle and entry.digest:
            for file in sorted(Path(entry.bundle).iterdir()):
                self.client.log_artifact(run_id, str(file), BUNDLE_FOLDER)
                self.progress()

    def _dataset(self) -> None:
        if not (cases := self.entry.dataset):
            return
        source, profile = json.dumps({"uri": cases.uri}), json.dumps({"num_rows": cases.rows})
        dataset = Dataset(cases.name, cases.digest, "local", source, profile=profile)
        inputs = [DatasetInput(dataset, [InputTag("mlflow.data.context", "eval")])]
        try:
            self.client.log_inputs(self.run.info.run_id, inputs)
        except MlflowException:  # when parallel jobs add the same dataset, all but one fail
            self.client.log_inputs(self.run.info.run_id, inputs)

    def _prompts(self) -> None:
        for uri in self.entry.prompts:
            self.client.link_prompt_version_to_run(self.run.info.run_id, uri)

    def log_traces(self) -> str | None:
        """Log the traces, or return why the store gets none."""
        if not self.entry.traces:
            return None
        if file_store(self.client.tracking_uri):
            return "a file store gets none, since MLflow 2 could no longer list its traces"
        if self.run.data.metrics or "traces" in self.run.data.tags:  # it may have some already
            delete_traces(self.client, self.run)
        self._tag("traces", "not all logged")
        kept = log_traces(self.client, self.run, self.entry.traces, self.progress)
        self._set_not_logged(
            "feedback", None if kept else "this MLflow keeps no feedback or expectations"
        )
        if count := self.entry.tags.get("traces"):
            self._tag("traces", count)
        return None


def _table_json(rows: list[dict[str, Any]]) -> str:
    """Return the rows in the JSON format of MLflow's `log_table`."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    return json.dumps({"columns": columns, "data": [[r.get(c) for c in columns] for r in rows]})
