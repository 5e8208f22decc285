"""`driftlab run`, and the steps that other commands share with it.

A run goes through `command`, `dispatch`, `planning`, `execute` and `finish`, in that order.
"""
