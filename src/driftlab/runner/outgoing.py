"""Fills the blanks of a recorded request as it is sent: the trial's id, and the case's files."""

import base64
import json
import uuid
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from driftlab.core.blanks import BLANK, TRIAL_ID, file_blank
from driftlab.core.errors import DriftlabError
from driftlab.core.records import MODEL_CALL, Case, CaseFile, RunInfo, WireRequest
from driftlab.files.case_files import current_hash
from driftlab.runner.schedule import Call


def trial_id_of(info: RunInfo, call: Call, request: WireRequest) -> str | None:
    """Return the trial's id if the request takes one. It is new once the run is resumed."""
    if info.subject == MODEL_CALL or not takes_trial_id(request):
        return None
    name = json.dumps([info.id, len(info.resumes), *call])
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def takes_trial_id(request: WireRequest) -> bool:
    return TRIAL_ID in request.body or TRIAL_ID in request.slots.values()


def filled(request: WireRequest, info: RunInfo, case: Case, trial_id: str | None) -> WireRequest:
    """Return the request to send. A function gets a file's path, and a model its content."""
    if not (trial_id or case.files):
        return request
    values = {TRIAL_ID: trial_id} if trial_id else {}
    for file in case.files.values():
        _require_unchanged(file)
        is_model = info.subject == MODEL_CALL
        values[file_blank(file.hash)] = _base64(file) if is_model else json.dumps(file.path)[1:-1]
    return replace(
        request,
        body=BLANK.sub(lambda blank: values.get(blank[0], blank[0]), request.body),
        slots={name: values.get(text, text) for name, text in request.slots.items()},
    )


def _require_unchanged(file: CaseFile) -> None:
    try:
        if current_hash(Path(file.path)) != file.hash:
            raise DriftlabError(f"{file.path} has changed since the run began. Restore it.")
    except OSError as error:
        raise DriftlabError(f"Cannot read {file.path}: {error.strerror}. Restore it.") from None


@lru_cache(maxsize=4)
def _base64(file: CaseFile) -> str:
    return base64.b64encode(Path(file.path).read_bytes()).decode()
