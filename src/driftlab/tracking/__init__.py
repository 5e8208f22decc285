"""The only importer of MLflow, which it keeps in a process of its own."""
