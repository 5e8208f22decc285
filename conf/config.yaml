# Every setting, with its default. docs/settings.md explains them.
defaults:
  - _self_
  - provider: local
  - task: prompt
  - retriever: lexical
  - experiment: null

repeats: 16
concurrency: 1
order: interleaved  # or paired, grouped
warmup: 0  # recorded calls per case that are not scored
unload: false  # unload the model before every call

# null leaves the field out of the request.
temperature: 0.0
seed: 42
top_p: null
max_tokens: 256
logprobs: null  # top tokens to record at each position

tolerance_pct: 0.0  # at 0, only rounding is forgiven
semantic_model: null  # such as sentence-transformers/all-MiniLM-L6-v2
locale: null  # how replies write numbers, such as de
judge_model: null  # a local judge, such as cross-encoder/nli-deberta-v3-base
judge_span_model: deepset/roberta-base-squad2  # finds the answer in a reply, for judge_model
judge_provider: null  # a chat model as judge, such as openai, with judge_provider.model=...
judge_criteria: null  # what matters to you, in your own words, for that judge
levels: {}  # your own, such as levels.risk=mine:same_risk
checks: {}  # such as checks.cited=mine:cites_policy
baseline: null
baseline_key: null  # a public key, which must have approved the baseline
change_level: output  # or answer, decision or another level: the finest difference that is a change
allow_missing_cases: false
segment_by: null  # columns of the cases to report and gate by, such as [region]
gate:  # and min_<metric> for any metric with an interval, such as min_answer_agreement
  max_accuracy_drop: null  # against the baseline
  max_latency_p95_ms: null
  stop_early: false  # end once every gate is settled; repeats is then the ceiling
  allow_alerts: []  # alerts that need not block a pass, such as [one_reply]
  allow_truncated: false
  junit: null

retry:
  max_attempts: 4
  backoff_s: 0.5
  max_wait_s: 120.0
requests_per_minute: null
max_calls: null
max_cost_usd: null
dry_run: false

# Labels for filing the evidence, copied to each trace line. They claim no compliance.
regulatory_mappings:
  FSB: consistent_decisions
  CFTC: document_ai_outcomes
  SR_11_7: model_validation
output_dir: runs
sign_key: null
tracking:
  enabled: true
  experiment: null  # MLFLOW_EXPERIMENT_NAME, or else driftlab
  max_traces: 20
  run_name: null
  tags: {}  # your own, such as tracking.tags.build=1042
diagnose:
  budget: 400
  unload: false
