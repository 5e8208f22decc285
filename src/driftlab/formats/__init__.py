"""What every bundle format shares, and the frozen rules of the earlier ones."""
