"""Describes a data file: its tables, and the pandas call that reads each one correctly.

A reader finds the table in the file (layout.py) and gathers what each column holds (evidence.py).
That decides how to read the column (readings.py), and so the call (recipe.py). The description is
then measured on what that very call returns.
"""
