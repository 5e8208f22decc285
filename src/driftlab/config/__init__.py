"""Composes and validates settings. No other package imports Hydra or OmegaConf."""
