# Google's Gemini API. Needs GEMINI_API_KEY. Most newer models need temperature=null.
_target_: driftlab.providers.gemini.Gemini
name: gemini
model: gemini-3.1-flash-lite
base_url: null  # null: GOOGLE_GEMINI_BASE_URL, else Google
api_key_env: null  # null: GEMINI_API_KEY, sent only to Google or GOOGLE_GEMINI_BASE_URL
api_version: v1  # the version of the vendor's API
timeout_s: 120
params: {}
model_params:
  # Thinking counts against max_tokens, and at a higher level can use it all.
  gemini-3.1-flash-lite: {thinkingConfig: {thinkingLevel: MINIMAL}}
  gemini-3.5-flash: {thinkingConfig: {thinkingLevel: MINIMAL}}
unsupported: []
