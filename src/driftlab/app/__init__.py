"""The page for trying a prompt. It runs the same workflows as the command line."""
