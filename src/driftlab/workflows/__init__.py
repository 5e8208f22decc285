"""One module for each function of the Python API, which the commands call. None prints.

`run/` holds `driftlab run` and the steps that commands share. `stored/` finds, loads and resumes
runs that exist already.
"""
