"""Each vendor's request and response formats, and prices. Nothing here does I/O.

Start at `steps.read_steps`, which parses a live response. It uses `replies` when the vendor is
known, and `returned` for the user's function or service. Logs use `envelopes`. Both of those use
`autodetect` to recognise a response whose vendor is not known.
"""
