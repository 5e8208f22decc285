# @package _global_
# Three tasks x two temperatures x three levels of load. Choose the model with provider=.
repeats: 16
tolerance_pct: 5.0
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: rag,sql,summary
      temperature: 0.0,0.2
      concurrency: 1,4,16
