# @package _global_
# A small real model, in-process, at temperature 0: alone, then under load.
_repeats: {rag: 2, summary: 2}  # their prompts are long
repeats: ${oc.select:_repeats.${task.name},3}
max_tokens: 96
logprobs: 2
semantic_model: sentence-transformers/all-MiniLM-L6-v2
# So small a model cites the rag task's example, and would write an essay on any free prompt.
_examples: {rag: false}
_limit: {prompt: 3, sql: 2}
_template: {prompt: "{{prompt}} Answer in one short sentence."}
task:
  limit: ${oc.select:_limit.${task.name},1}
  examples: ${oc.select:_examples.${task.name},true}
  template: ${oc.select:_template.${task.name},null}
retriever:
  k: 2
  chunk_size: 80
  overlap: 20
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: rag,sql,summary,prompt
      concurrency: 1,4
