"""Sharing: the `pull` step, and the workings of `export` and `push`."""

from lmlang.steps.sharing.pull import Pull

__all__ = ["Pull"]
