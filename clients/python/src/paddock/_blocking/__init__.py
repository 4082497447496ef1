# Made by scripts/twin from ../_async. Edit that.
"""The client, and what it hands out."""
