"""Rename a member of a library's class for one test, as a later release might."""

from inspect import isfunction


def rename_member(monkeypatch, owner, name):
    """Rename it in the class and its bases, and wherever their methods use it."""
    new = f"{name}_renamed"
    methods = [each for cls in owner.__mro__ for each in vars(cls).values() if isfunction(each)]
    for method in methods:
        if name in method.__code__.co_names:
            names = tuple(new if each == name else each for each in method.__code__.co_names)
            monkeypatch.setattr(method, "__code__", method.__code__.replace(co_names=names))
    for cls in owner.__mro__:
        if name in vars(cls):
            monkeypatch.setattr(cls, new, vars(cls)[name], raising=False)
            monkeypatch.delattr(cls, name)
