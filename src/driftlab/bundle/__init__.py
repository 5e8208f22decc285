"""Write, read and verify bundles, the folders that hold the evidence of a run.

`layout` names a bundle's files, `stored` and `trace` define their records, and `storage` does the
file I/O. `writer` creates a bundle and appends trials to it, `journal` tracks unfinished trials,
and `seal` adds the results and the manifest. `reader` loads a bundle of any format, and `verify`
checks one. `signing`, `approvals` and `packs` cover signatures, sign-off and zip export. `v1` is
the frozen code for format 1.
"""
