"""Packs and unpacks folders for the guest's archive.read and archive.write.

It is a process of its own so that a large or damaged archive cannot hold up PID 1.
"""
