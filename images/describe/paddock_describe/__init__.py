"""Describes a data file: its tables, and the pandas call that reads each one correctly.

formats.py chooses a reader, which finds each table in the file (layout.py) and gathers what each
column holds (evidence.py). That decides how to read the column (readings.py), and so the call
(recipe.py). The description is then measured on what that very call returns.

A row is dropped, or a value changed, only on evidence from the file. Otherwise it stays, and a note
that starts with "Ambiguous" gives the other reading. In a note, code between backticks can be run,
with `df` as the table.
"""
