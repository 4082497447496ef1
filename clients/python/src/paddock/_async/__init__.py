"""The client, and what it hands out."""
