# IBM watsonx.ai. Needs WATSONX_API_KEY and WATSONX_PROJECT_ID.
# Cloud Pak for Data also needs WATSONX_URL and WATSONX_USERNAME.
_target_: driftlab.providers.watsonx.Watsonx
name: watsonx
model: meta-llama/llama-3-3-70b-instruct  # or deployment/ID
base_url: null  # null: WATSONX_URL, else the Dallas region
api_key_env: null  # null: WATSONX_API_KEY, sent only to IBM or WATSONX_URL
project_id: null  # null: WATSONX_PROJECT_ID
space_id: null  # a deployment space, in place of a project; null: WATSONX_SPACE_ID
auth_url: null  # null: the platform's own sign-in
timeout_s: 120
params: {}
unsupported: []
