"""Saves a session's files and variables as a stream of pieces, and loads them in another sandbox.

The guest starts one process of this for each save or load. docs/channel.md has the format.
"""
