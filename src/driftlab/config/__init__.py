"""The only importer of Hydra and OmegaConf. Hands out typed settings."""
