import pytest

from tests.requests.support import Routes


@pytest.fixture
def routes(monkeypatch):
    return Routes(monkeypatch)
