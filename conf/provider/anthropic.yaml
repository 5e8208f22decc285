# Anthropic. Needs ANTHROPIC_API_KEY. Opus 4.7, Sonnet 5 and later models need temperature=null.
_target_: driftlab.providers.anthropic.Anthropic
name: anthropic
model: claude-haiku-4-5-20251001
base_url: null  # null: ANTHROPIC_BASE_URL, else Anthropic
api_key_env: null  # null: ANTHROPIC_API_KEY, sent only to Anthropic or ANTHROPIC_BASE_URL
api_version: "2023-06-01"  # the last that takes temperature and top_p
timeout_s: 120
params: {}
unsupported: [seed, logprobs]
