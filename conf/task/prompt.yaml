_target_: driftlab.tasks.prompt.PromptTask
name: prompt
prompt: null # one free prompt, in place of cases
system_prompt: null
context: null # a text file, sent before each prompt
cases: null # a JSONL, JSON, YAML or CSV file; null is the sample
limit: null # ask only the first N cases
