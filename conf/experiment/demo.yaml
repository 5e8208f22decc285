# @package _global_
# A small real model, in-process, at temperature 0: alone, then under load.
repeats: 3
max_tokens: 64
logprobs: 2
semantic_model: sentence-transformers/all-MiniLM-L6-v2
task:
  limit: 3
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
