"""Sentences and short labels that several results and views share."""
