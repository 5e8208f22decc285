# A transformers model in this process. Needs no key and no server.
_target_: driftlab.providers.local.Local
name: local
model: HuggingFaceTB/SmolLM2-135M-Instruct  # a hub name or a folder
revision: null  # a hub commit, tag or branch; null: main
dtype: bfloat16  # or float16, float32
device: null  # null: a GPU if there is one, else the CPU
max_batch_size: 16  # further calls wait
params: {}  # top_k, chat_template_kwargs
unsupported: []
