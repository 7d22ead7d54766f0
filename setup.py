"""A shim for tools that want one; the metadata is in pyproject.toml."""

from setuptools import setup

setup()
