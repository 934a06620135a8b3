import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference results, which is not part of the project."""
    folder = os.environ.get("GPTOOLS_SHARED")
    if not folder:
        pytest.skip("GPTOOLS_SHARED is not set")
    return Path(folder).resolve()
