# @package _global_
# One prompt, five times, on a hosted model. Needs OPENAI_API_KEY.
defaults:
  - override /provider: openai
  - override /task: prompt

repeats: 5
task:
  prompt: Explain in three sentences why a bank holds capital against its loans.
