# @package _global_
# What `driftlab run` does in this folder, unless it is given experiment= or task=.
# Settings on the command line win, as in: driftlab run provider=laptop repeats=5
defaults:
  - override /provider: sample
  - override /task: prompt

repeats: 8
task:
  cases: cases.csv
# To make it pass or fail, add a gate. On three cases, this one needs repeats: 12 or more.
# gate:
#   min_answer_agreement: 0.8
