_target_: driftlab.tasks.summary.SummaryTask
name: summary
prompt: null # one free prompt, in place of cases
system_prompt: null # replaces the task's own instructions
context: null # a text file, sent before each prompt
cases: null # a JSONL, JSON, YAML or CSV file; null is the sample
limit: null # ask only the first N cases
schema: null # a JSON Schema file; null is the sample client summary
decision_field: null # the field whose change is a flipped decision, such as review.outcome
