# Ollama's native API. First: ollama pull qwen2.5:7b-instruct
_target_: driftlab.providers.ollama.Ollama
name: ollama
model: qwen2.5:7b-instruct
base_url: null  # null: OLLAMA_BASE_URL, else OLLAMA_HOST, else http://localhost:11434
api_key_env: null  # null: OLLAMA_API_KEY, sent only to ollama.com or the address in the environment
timeout_s: 600  # covers loading the model, and waiting in Ollama's queue
params: {}  # such as num_ctx, top_k, think, format, keep_alive
unsupported: []
