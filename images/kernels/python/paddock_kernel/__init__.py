"""Runs cells for the guest, which starts one kernel per context.

The guest reads descriptors 1 and 2, and owns deadlines, output caps and crash reports. The kernel
runs code and reports results over descriptor 3 (see channel.py).
"""
