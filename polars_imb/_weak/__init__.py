"""The search for weak segments. All but `arguments` load NumPy, so they are imported at the call.

`profile` finds each feature's conditions, `judged` counts the rows by them, `evidence` tests the
counts, `search` chooses what to list, and `result` makes the table.
"""
