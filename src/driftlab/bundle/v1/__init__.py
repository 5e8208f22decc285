"""Bundle format 1. `check` and all that it imports here are frozen.

They give what the rules of that day gave, faults included, since stored bundles must go on
verifying. Improve the live rules instead.
"""
