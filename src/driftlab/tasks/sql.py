"""The SQL task: the model writes a query, and replies are compared by the rows they return."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from driftlab.answers.sql_comparison import rows_match
from driftlab.answers.sql_reply import extract_query
from driftlab.answers.sql_results import same_result
from driftlab.answers.sql_text import orders_rows, with_ties_broken
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_text, short_hash
from driftlab.core.phrases import some_of
from driftlab.core.records import Answer, Case, SqlResult
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import Workload
from driftlab.tasks.case_task import CaseTask
from driftlab.tasks.sql_clock import pin_clock
from driftlab.tasks.sql_database import open_database
from driftlab.tasks.sql_engine import Limits, QueryError

_INSTRUCTIONS = "Answer with one SQLite query and nothing else. The database:"
_EXAMPLES = (
    (
        "Show each category with its total amount.",
        "SELECT category, SUM(amount) FROM transactions GROUP BY category;",
    ),
    (
        "How many transactions are in the East region?",
        "SELECT COUNT(*) FROM transactions WHERE region = 'East';",
    ),
    ("What is the smallest amount of all transactions?", "SELECT MIN(amount) FROM transactions;"),
)
_PREVIEW_LENGTH = 120


@dataclass(kw_only=True)
class SqlTask(CaseTask):
    name: str = "sql"
    database: Path | None = None
    timeout_s: float = 10.0
    max_rows: int = 100_000
    max_memory_mb: int = 256
    now: str | None = None

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        cases = self._read_cases("sql", custom_setting="database" if self.database else None)
        limits = Limits(self.timeout_s, self.max_rows, self.max_memory_mb)
        for name, value in limits._asdict().items():
            if not 0 < value <= 10**9:
                raise DriftlabError(f"task.{name} is {value}. Set it above 0, and below a billion.")
        self._now = _parse_now(self.now)
        self._database = open_database(Path(self.database) if self.database else None, limits)
        definitions = self._database.definitions
        prompt_parts = self._prompt_parts(
            _INSTRUCTIONS,
            "\n".join(f"{definition};" for definition in definitions.values()),
            [_example_for(next(iter(definitions)))] if self.database else _EXAMPLES,
        )
        return Workload(
            tuple(
                replace(prompt_parts.add_to(case), details=self._case_details(case))
                for case in cases
            ),
            {"database_hash": self._database.digest, **prompt_parts.inputs},
            tuple(self._reference_warnings([case for case in cases if case.expected is not None])),
        )

    def check(self, case: Case, text: str, tolerance_pct: float) -> Answer:
        mark = None if case.expected is None else False
        failed = Answer(None, decides=True, correct=mark, exact=mark)
        query = extract_query(text)
        if query is None:
            return replace(failed, details={"error": "The reply holds no SQL query."})
        details = {"query": query}
        pinned = pin_clock(query, self._now)
        if pinned != query:
            details["now"] = self._now.isoformat()
        try:
            result = replace(self._database.run(pinned), ordered=bool(case.details.get("ordered")))
            reference = None if case.expected is None else self._reference(case)
        except QueryError as error:
            return replace(failed, details={**details, "error": str(error)})
        answer = Answer(_preview(result), result, decides=True, details=details)
        if reference is None:
            return answer
        assert reference.result is not None
        correct = rows_match(answer, reference, tolerance_pct)
        return replace(answer, correct=correct, exact=same_result(result, reference.result))

    def _reference_warnings(self, cases: Sequence[Case]) -> Iterator[str]:
        """Warn of reference queries that would mark a right query wrong, or a wrong one right."""
        references = {case.id: self._reference(case) for case in cases}
        if tied := [
            name for name, answer in references.items() if self._limit_splits_a_tie(answer)
        ]:
            yield (
                f"The reference query's LIMIT cuts between rows that tie, in: {some_of(tied)}. A "
                "right query may keep the other rows and score 0. Ask for an order that has no tie."
            )
        if empty := [name for name, a in references.items() if a.result and not a.result.rows]:
            yield (
                f"The reference query returns no rows, in: {some_of(empty)}. Any query that finds "
                "nothing will count as correct. Prefer cases that return rows."
            )

    def _limit_splits_a_tie(self, reference: Answer) -> bool:
        assert reference.result is not None
        query, columns = pin_clock(reference.details["query"], self._now), reference.result.columns
        queries = [
            with_ties_broken(query, len(columns), direction) for direction in ("ASC", "DESC")
        ]
        try:
            results = [self._database.reference(query) for query in queries if query]
        except QueryError:  # sorting every row can exceed a limit that the reference met
            return False
        return bool(results) and not same_result(results[0], results[1])

    def _reference(self, case: Case) -> Answer:
        query = case.expected.strip().rstrip("; \t\r\n")
        result = self._database.reference(pin_clock(query, self._now))
        return Answer("reference", result, details={"query": query})

    def _case_details(self, case: Case) -> dict[str, Any]:
        """Return the case's details. Run its reference query now, so a bad one wastes no call."""
        if case.expected is None:
            return dict(case.details)
        where = f"{self.cases or 'The sample'}, case '{case.id}'"
        if not isinstance(case.expected, str):
            raise DriftlabError(f"{where}: 'expected' must be a reference query, as text.")
        try:
            self._reference(case)
        except QueryError as error:
            raise DriftlabError(
                f"{where}: the reference query in 'expected' does not run. {error}"
            ) from error
        return {"ordered": orders_rows(case.expected), **case.details}


def _parse_now(now: str | None) -> datetime:
    if now is None:
        return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    try:
        moment = datetime.fromisoformat(now)
    except ValueError as error:
        raise DriftlabError(f"task.now is '{now}'. Write a date such as 2025-01-31.") from error
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _example_for(table: str) -> tuple[str, str]:
    quoted = table.replace('"', '""')
    return f"How many rows does the table {table} have?", f'SELECT COUNT(*) FROM "{quoted}";'


def _preview(result: SqlResult) -> str:
    start = json.dumps(result.rows[:10], ensure_ascii=False)
    if len(result.rows) <= 10 and len(start) <= _PREVIEW_LENGTH:
        return start
    digest = short_hash(hash_text(json.dumps(result.rows)))
    return f"{start[:_PREVIEW_LENGTH]}... ({len(result.rows):,} rows, {digest})"
