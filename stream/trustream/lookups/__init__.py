"""Look-ups: questions that a model answers without changing.

A new one is a function that takes an engine, like `suggestions.suggest`. Python offers it as a
method of `model.Model`, which a command in `cli/lookups.py` calls. HTTP offers it as a method of
`served.Lookups`, with its answer in `answers.py` and a route in `web/app.py`.
"""
