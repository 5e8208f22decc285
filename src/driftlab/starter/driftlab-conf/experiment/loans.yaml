# @package _global_
# experiment=loans: a function that returns a decision, a risk and a reason, for ten fictional loans.
defaults:
  - override /provider: python
  - override /task: prompt

repeats: 10
provider:
  function: loan_app:decide
task:
  cases: loans.csv
  decision_field: decision
  ignore_fields: [reason]
