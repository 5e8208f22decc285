# Every setting, with its default. docs/reference.md is generated from the comments under conf/.
defaults:
  - _self_
  - provider: local
  - task: prompt
  - retriever: lexical
  - experiment: null

repeats: 16  # trials of each case, at least 2
concurrency: 1  # calls in flight, up to 1,024
# interleaved shuffles each round; paired sends a case twice in a row, and grouped all its repeats
order: interleaved
warmup: 0  # calls for each case that are recorded first, and not scored
unload: false  # unload Ollama's model before every call; it disturbs the server's other users

temperature: 0.0  # null leaves it out of the request, as for the next four
seed: 42  # the sampling seed
top_p: null  # the share of probability to sample from
max_tokens: 256  # the longest reply
logprobs: null  # top tokens to record at each position, up to 20; token gaps need 2

tolerance_pct: 0.0  # for expected figures and SQL measures; at 0, only rounding is forgiven
semantic_model: null  # a sentence-transformers model, for semantic_similarity
locale: null  # how replies write numbers, such as de
judge_model: null  # a local judge, such as cross-encoder/nli-deberta-v3-base
judge_span_model: deepset/roberta-base-squad2  # finds the answer in a reply, for judge_model
judge_provider: null  # a chat model as judge, with a provider's keys under it, and max_tokens
judge_criteria: null  # what matters to you, in your own words, for that judge
levels: {}  # your own, such as levels.risk=mine:same_risk
checks: {}  # your own, such as checks.cited=mine:cites_policy
perturb: []  # option_order, context_order, formatting, or module:function
swap: {}  # values for a column, the first as the reference, such as swap.name=[John,Jamal]
baseline: null  # a run to compare with
baseline_key: null  # a public key, which must have approved the baseline
change_level: output  # or answer, decision or another level: the finest difference that is a change
allow_missing_cases: false  # clear a run although it lacks some of the baseline's cases
segment_by: null  # columns of the cases to report and gate by, such as [region]
# min_METRIC gates any level, rate or pass_hat_K; min_case_agreement, each case's agreement;
# and min_field_agreement every field, or some, as in {iban:0.99}
gate:
  min_agreement: null
  min_case_agreement: null
  min_answer_agreement: null
  min_meaning_agreement: null
  min_decision_agreement: null
  min_path_agreement: null
  min_action_agreement: null
  min_accuracy: null
  min_exact_accuracy: null
  min_pass_hat_2: null
  min_pass_hat_3: null
  min_pass_hat_4: null
  min_pass_hat_5: null
  min_pass_hat_6: null
  min_pass_hat_7: null
  min_pass_hat_8: null
  min_schema_valid_rate: null
  min_citation_accuracy: null
  max_flipping_cases: null  # how many cases may differ in their decision
  max_score_sd: null  # the spread of a score within a case
  max_excess_flip_rate: null  # how much more often a perturbation may flip a reply than a repeat
  max_accuracy_drop: null  # against the baseline
  max_latency_p95_ms: null  # it has no interval
  stop_early: false  # end once every gate is settled; repeats is then the ceiling
  allow_alerts: []  # alerts that need not block a pass, such as [one_reply]
  allow_truncated: false  # allow the alert truncated, in a comparison too
  junit: null  # a file for JUnit XML, in which an inconclusive gate is an error
  markdown: null  # a file for a short summary, such as a pull request's comment

retry:
  max_attempts: 4  # for each call
  backoff_s: 0.5  # the first wait; it doubles, or grows eightfold after a 429 that names no wait
  max_wait_s: 120.0  # if a server asks for a longer wait, the run stops, to be resumed
requests_per_minute: null  # spaces one job's attempts evenly
max_calls: null  # a cap for the whole sweep, with retries, an agent's steps and the judge's calls
max_cost_usd: null  # a cap for the whole sweep, with what was spent before a resume
dry_run: false  # print the requests and the most that they can cost, and send nothing

# labels for filing the evidence, copied to each trace line: FSB, CFTC and SR_11_7
regulatory_mappings:
  FSB: consistent_decisions
  CFTC: document_ai_outcomes
  SR_11_7: model_validation
output_dir: runs  # where bundles go
sign_key: null  # a private key to sign the bundle with
tracking:
  enabled: true  # with false, only the bundle is written
  experiment: null  # null: MLFLOW_EXPERIMENT_NAME, else MLFLOW_EXPERIMENT_ID, else driftlab
  max_traces: 20  # for each run
  run_name: null  # your own name for the run, or for a sweep's parent
  tags: {}  # your own, such as tracking.tags.build=1042
diagnose:
  budget: 400  # the most calls; it takes one case for each 50
  unload: false  # unload Ollama's model before each cold call
