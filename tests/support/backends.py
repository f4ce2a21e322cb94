"""Importing `backend` into a test module runs its tests embedded and on the servers."""

import pytest


@pytest.fixture(params=["embedded", "servers"])
def backend(request):
    return request.getfixturevalue("servers") if request.param == "servers" else {}
