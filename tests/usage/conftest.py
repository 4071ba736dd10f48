"""`forked.py` is a program, which a search for doctests must not import."""

collect_ignore = ["forked.py"]
