_target_: driftlab.tasks.rag.RagTask
name: rag
prompt: null # one free prompt, in place of cases
system_prompt: null # replaces the task's own instructions
context: null # a text file, sent before each prompt
cases: null # a JSONL, JSON, YAML or CSV file; null is the sample
limit: null # ask only the first N cases
corpus: null # a folder of documents; null is the fictional sample filings
