_target_: driftlab.tasks.prompt.PromptTask
name: prompt
prompt: null # one free prompt, in place of cases
system_prompt: null
system_prompt_file: null
template: null # a file with {{column}} placeholders, or prompts:/name/version
send: null  # which of a case's system, context and choices go to the model; null: all
tools: null # a tools file, whose tools are offered but not run
examples: true # no effect, since this task has no worked examples
context: null # a text file, sent before each prompt
cases: null # a JSONL, JSON, YAML or CSV file; null is the sample
limit: null # ask only the first N cases
decision_field: null # the JSON field that holds the decision, such as review.outcome
decision_pattern: null # a regular expression whose group holds it
choices: null # the labels that it may be, such as [approve, decline]
ignore_fields: null # JSON fields that are no part of the answer, such as [rationale]
answer: auto # or number, figures, text, writes: what counts as the answer
