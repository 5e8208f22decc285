"""Tasks, which turn cases into messages and parse each reply into an answer.

`base` defines the `Task` interface, and `case_task` holds what the built-in tasks share. Those are
`prompt`, `rag`, `summary`, `sql` and `agent`. `reader` applies a task to all the outputs of a run,
and `semantic_similarity` adds embedding scores. `json_schema` supports the summary task, and the
`sql_*` modules run the SQL task's queries in a sandbox.
"""
