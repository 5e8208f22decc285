# @package _global_
# Does a small real model keep its answer when the options change places? Needs no key.
defaults:
  - override /provider: local
  - override /task: prompt

repeats: 4
concurrency: 4
temperature: 0.3
seed: null
max_tokens: 12
perturb: [option_order, formatting]
provider:
  model: ibm-granite/granite-4.0-350m
  dtype: float32
task:
  sample: choices
  system_prompt: Reply with the letter of the right option, and nothing else.
