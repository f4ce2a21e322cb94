from tests.inspector.browsing import browser, connect, visit  # noqa: F401
