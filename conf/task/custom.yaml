# Your own subclass of driftlab.Task. Add its other fields with +task.NAME=VALUE.
_target_: ???
name: custom
