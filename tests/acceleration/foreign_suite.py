"""A pytest plugin: run another library's tests accelerated, with every size threshold at zero."""

from collections import Counter

import pytest

import sparsekit as sk
from sparsekit.acceleration import hooks
from sparsekit.acceleration.routines import fill, products

SERVED, LEFT = Counter(), Counter()


def pytest_configure(config):
    hooks.MIN_ENTRIES = products.MIN_USES_TO_SORT = products.MIN_COLUMNS_TO_COMPRESS = 0
    fill.MIN_ENTRIES_PER_ROW = fill.MIN_WIDTH = fill.MIN_COUPLED_SHARE = 0
    config.acceleration = sk.accelerate()


def counts_of(acceleration):
    served = {routine: one.calls for routine, one in acceleration.served.items()}
    return served, {": ".join(why): calls for why, calls in acceleration.left.items()}


def add(served, left):
    SERVED.update(served)
    LEFT.update(left)


def pytest_sessionfinish(session):
    counts = counts_of(session.config.acceleration)
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["counts"] = counts
        return
    add(*counts)
    if not SERVED:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    add(*getattr(node, "workeroutput", {}).get("counts", ({}, {})))


def pytest_terminal_summary(terminalreporter):
    for title, counts in (("calls served by sparsekit", SERVED), ("calls left to SciPy", LEFT)):
        terminalreporter.section(title)
        for name, calls in counts.most_common():
            terminalreporter.line(f"{calls:>10,}  {name}")
