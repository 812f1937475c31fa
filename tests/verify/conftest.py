import pytest
from support.recording import start_in_fork


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory, with room beside it."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def forked_runs(project, monkeypatch):
    """Runs start from a fork server, which has imported torch."""
    monkeypatch.setattr("placefix.verify.process.start", start_in_fork)
