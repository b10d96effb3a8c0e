"""The `lanewise_device` fixture, which runs a test once on each device."""

from collections.abc import Iterator

import pytest

import lanewise as lw


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "lanewise_device" in metafunc.fixturenames:
        metafunc.parametrize("lanewise_device", lw.devices(), ids=str, indirect=True)


@pytest.fixture
def lanewise_device(request: pytest.FixtureRequest) -> Iterator[lw.Device]:
    """Each device in turn, as the current one."""
    with request.param as device:
        yield device
