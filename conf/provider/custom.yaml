# Your own subclass of driftlab.Provider. Add its other fields with +provider.NAME=VALUE.
_target_: ???
name: custom
model: ???
params: {}
unsupported: []
