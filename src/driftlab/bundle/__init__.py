"""Write, read, seal, sign and verify bundles, and import outside logs."""
