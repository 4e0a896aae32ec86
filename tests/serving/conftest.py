import pytest

from tests.serving.support import Routes


@pytest.fixture
def routes(monkeypatch):
    return Routes(monkeypatch)
