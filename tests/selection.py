"""A pytest plugin that decides which tests a command runs, and on how many processes. See CONTRIBUTING.md."""

import pytest

# pytest-django refuses the database to a test that has neither one of its fixtures nor its `django_db` marker.
DATABASE_FIXTURES = {"db", "transactional_db", "live_server", "site_database"}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run only the slow tests")


def _names_tests(config):
    return bool(config.option.file_or_dir or config.option.keyword)


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """Starting workers takes longer than most files do. None leaves the choice to pytest-xdist."""
    named = [config.invocation_params.dir / each for each in config.option.file_or_dir]
    is_few = config.option.keyword or (named and not any(path.is_dir() for path in named))
    return 0 if is_few else None


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the markers.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if DATABASE_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("django_db"):
            item.add_marker("database")
        if "site_database" in item.fixturenames or item.get_closest_marker("sweep"):
            item.add_marker("slow")

    wants_slow = config.getoption("slow")
    if wants_slow or not (_names_tests(config) or config.option.markexpr or config.getoption("lf", False)):
        config.hook.pytest_deselected(items=[item for item in items if _is_slow(item) != wants_slow])
        items[:] = [item for item in items if _is_slow(item) == wants_slow]


def _is_slow(item):
    return item.get_closest_marker("slow") is not None
