"""`vdi roster apply`, in the order in which it works.

`class_list.py` reads the people from a file, with `columns.py` and `user_names.py`, and `letter_case.py` asks about
capitals. `flags.py` makes the `Roster` of `roster.py`, which says what session each person should have. `plan.py`
compares that with the cluster's sessions, and `apply.py` shows and writes the difference.
"""
