# Azure OpenAI. Needs AZURE_OPENAI_ENDPOINT, and AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN.
_target_: driftlab.providers.openai.AzureOpenAI
name: azure
model: gpt-5.4-mini  # your deployment's name
api: chat  # or responses
base_url: null  # null: AZURE_OPENAI_ENDPOINT
api_version: 2025-04-01-preview  # the version of the vendor's API
api_key_env: null  # null: AZURE_OPENAI_API_KEY, sent only to Azure or AZURE_OPENAI_ENDPOINT
max_tokens_field: max_completion_tokens  # the name that max_tokens is sent under
timeout_s: 120
params: {}
model_params:
  # This model takes a temperature only while it does no reasoning.
  gpt-5.4-mini: {reasoning_effort: none}
unsupported: []
