_target_: driftlab.tasks.summary.SummaryTask
name: summary
prompt: null # one free prompt, in place of cases
system_prompt: null  # replaces the task's own instructions; text, or prompts:/name/version
system_prompt_file: null  # a file with the system prompt
template: null  # a file or text with {{column}} placeholders, or prompts:/name/version
send: null  # which of a case's system, context and choices go to the model; null: all
tools: null # a tools file, whose tools are offered but not run
examples: true  # false leaves out the example turns of rag, sql and summary
context: null # a text file, sent before each prompt
cases: null  # a JSONL, JSON, YAML, CSV or Excel file; null is the sample
files: null # columns of the cases that name files, such as [scan]
limit: null # ask only the first N cases
schema: null # a JSON Schema file; null is the sample client summary
decision_field: null  # the JSON field or tool argument that holds the decision, such as review.outcome
decision_pattern: null  # a regular expression whose last match holds the decision in its groups
choices: null  # the labels that the decision may be, such as [approve, decline]
ignore_fields: null # JSON fields that are no part of the answer, such as [rationale]
answer: auto # or number, figures, text, writes: what counts as the answer
unordered: null # JSON lists whose order does not count, such as [items]
score_field: null # the JSON field that holds a numeric score, such as risk
score_pattern: null  # a regular expression whose last match holds the score in its group
thresholds: null # cut-offs for the score, such as [0.5]; its band is then the decision
