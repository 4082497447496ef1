"""Saves a prepared kernel's memory to a file, which the guest maps into each new sandbox.

docs/snapshot.md explains the method. images/snapshot/restore.c is the other half.
"""


class SnapshotError(Exception):
    """Why there will be no snapshot. Sandboxes then import as usual."""
