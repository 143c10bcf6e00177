"""A plugin that forbids leaks in every test."""

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.hprof_no_leaks)
