"""Reads the answer in a reply: its JSON, SQL, choice or number. Nothing here does I/O."""
