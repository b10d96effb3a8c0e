import pytest

from lanewise.runtime.reference import ReferenceDevice


@pytest.fixture
def interpreter():
    """A reference device whose programs do not all go through Chromium too."""
    with ReferenceDevice():
        yield
