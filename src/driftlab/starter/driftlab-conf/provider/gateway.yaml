# provider=gateway: any server with OpenAI's API. Copy this file to name another endpoint.
# To set two side by side: driftlab run -m provider=laptop,gateway
defaults:
  - openai
  - _self_

name: gateway
base_url: http://localhost:8000/v1
model: your-model
api_key_env: null  # the variable in .env that holds its key, such as GATEWAY_API_KEY
