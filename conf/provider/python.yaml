# Your own function: provider.function=myapp:answer
_target_: driftlab.providers.function.Function
name: python
model: ${provider.function}  # its name in reports
function: ???
