# provider=laptop: Ollama on this machine. First: ollama pull qwen2.5:7b-instruct
defaults:
  - ollama
  - _self_

name: laptop
model: qwen2.5:7b-instruct
