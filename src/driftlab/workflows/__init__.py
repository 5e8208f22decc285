"""One module for each command. They print nothing, and report to an `Observer`.

`run/` holds `driftlab run` and the steps that commands share. `stored/` finds, loads and resumes
runs that exist already.
"""
