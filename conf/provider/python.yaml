# Your own function: provider.function=myapp:answer
_target_: driftlab.providers.function.Function
name: python
model: ${provider.function}  # its name in reports
function: ???  # as module:name
params: {}  # keyword arguments, such as provider.params.top_k=3
python: null  # the application's own interpreter, such as ../app/.venv/bin/python
timeout_s: null  # a time limit for each call
retry_on: []  # the exceptions after which it may be called again, such as [RateLimitError, timeout]
