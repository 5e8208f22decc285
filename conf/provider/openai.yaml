# OpenAI, or any compatible server: provider.base_url=http://localhost:8000/v1 provider.model=NAME
_target_: driftlab.providers.openai.OpenAI
name: openai
model: gpt-5.4-mini-2026-03-17
base_url: null  # null: OPENAI_BASE_URL, else OpenAI
api_key_env: null  # null: OPENAI_API_KEY, sent only to OpenAI or OPENAI_BASE_URL
max_tokens_field: null  # null: max_completion_tokens at OpenAI, max_tokens elsewhere
timeout_s: 120
params: {}
model_params:
  # This model takes a temperature only while it does no reasoning.
  gpt-5.4-mini-2026-03-17: {reasoning_effort: none}
unsupported: []
