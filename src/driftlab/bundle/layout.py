"""The names of a bundle's files. docs/bundle-format.md specifies their contents."""

import re
import secrets
from datetime import UTC, datetime
from pathlib import Path

FORMAT_VERSION = 3

RUN = "run.json"
CONFIG = "config.json"
CASES = "cases.jsonl"
REQUESTS = "requests.jsonl"
TRACE = "trace.jsonl"
WARMUP = "warmup.jsonl"
REPLACED = "replaced.jsonl"
ANSWERS = "answers.jsonl"
JUDGEMENTS = "judgements.jsonl"
JUDGE_CALLS = "judge.jsonl"
BASELINE = "baseline.jsonl"
LABELS = "labels.jsonl"
SUMMARY = "summary.json"
REPORT = "report.html"
MANIFEST = "manifest.json"
SIGNATURE = "signature.json"
# The steps and attempts of unfinished trials. A bundle is open for as long as this file exists.
JOURNAL = "journal.jsonl"

_IN_EVERY_FORMAT = (RUN, CONFIG, CASES, REQUESTS, TRACE, ANSWERS, SUMMARY, REPORT)
REQUIRED = {
    1: _IN_EVERY_FORMAT,
    2: (*_IN_EVERY_FORMAT, JUDGEMENTS),
    3: (*_IN_EVERY_FORMAT, JUDGEMENTS),
}  # by format version
OPTIONAL = (WARMUP, REPLACED, BASELINE, JUDGE_CALLS, LABELS)
WRITTEN_AT_SEALING = (MANIFEST, SIGNATURE, ANSWERS, JUDGEMENTS, BASELINE, LABELS, SUMMARY, REPORT)


def stored_file_name(digest: str) -> str:
    """Return the name under which a bundle keeps one of its cases' files."""
    return digest.replace("sha256:", "file-")


def is_stored_file(name: str) -> bool:
    return re.fullmatch("file-[0-9a-f]{64}", name) is not None


def new_id(kind: str) -> str:
    """Return a folder name that sorts by time, such as run_20261225T093000123Z_4f9a1c."""
    now = datetime.now(UTC)
    return f"{kind}_{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03d}Z_{secrets.token_hex(3)}"


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="microseconds")


def is_bundle(folder: Path) -> bool:
    """Accept a damaged bundle too, so that damage is never reported as a wrong path."""
    return any((folder / name).exists() for name in (MANIFEST, RUN, TRACE))


def is_open(folder: Path) -> bool:
    return (folder / JOURNAL).exists()
