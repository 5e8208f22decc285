"""Reads other tools' logs and traces as trials. `formats` has one module for each format."""
