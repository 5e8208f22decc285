# OpenAI, or any compatible server: provider.base_url=http://localhost:8000/v1 provider.model=NAME
_target_: driftlab.providers.openai.OpenAI
name: openai
model: gpt-5.4-mini-2026-03-17  # the model's name
api: chat  # or responses
base_url: null  # null: OPENAI_BASE_URL, else OpenAI
api_key_env: null  # null: OPENAI_API_KEY, sent only to OpenAI or OPENAI_BASE_URL
max_tokens_field: null  # null: max_completion_tokens at OpenAI, max_tokens elsewhere
timeout_s: 120  # the longest that one attempt may take
params: {}  # further request fields, passed through and recorded
model_params:  # fields for one model, by its name; params override them
  gpt-5.4-mini-2026-03-17: {reasoning_effort: none}
unsupported: []  # settings to leave out, which the run shows as not sent