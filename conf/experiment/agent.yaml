# @package _global_
# A small real model, in-process, at a fictional bank's support desk. Needs no key.
defaults:
  - override /provider: local
  - override /task: agent

repeats: 4
concurrency: 4
temperature: 0.7
seed: null
max_tokens: 128
provider:
  model: ibm-granite/granite-4.0-350m
  dtype: float32
