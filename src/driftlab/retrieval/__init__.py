"""Read filings, cut them into snippets, and rank those in a repeatable order."""
