import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Two test workers that each spin on every core slow one another many times over.
os.environ.setdefault("OMP_NUM_THREADS", "1")

REAL_DATA = os.environ.get("GRAPHBERT_DATA")


@pytest.fixture(scope="session")
def datasets():
    """The folder of real datasets."""
    if not REAL_DATA or not Path(REAL_DATA, "cora").is_dir():
        pytest.skip("needs the real datasets: point GRAPHBERT_DATA at their folder")
    return Path(REAL_DATA).resolve()


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHBERT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("GRAPHBERT_RUNS", raising=False)
