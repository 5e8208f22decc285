# IBM watsonx.ai on IBM Cloud. Needs WATSONX_API_KEY and WATSONX_PROJECT_ID.
_target_: driftlab.providers.watsonx.Watsonx
name: watsonx
model: meta-llama/llama-3-3-70b-instruct
base_url: null  # null: WATSONX_URL, else the Dallas region
project_id: null  # null: WATSONX_PROJECT_ID
space_id: null  # a deployment space, in place of a project
auth_url: null
timeout_s: 120
params: {}
unsupported: []
