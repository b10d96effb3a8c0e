import atexit
import gc
import os
import tempfile
import zlib
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings

if "LANEWISE_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    atexit.register(_cache.cleanup)
    os.environ["LANEWISE_CACHE_DIR"] = _cache.name

import lanewise as lw
from lanewise.ir.target import REFERENCE as ANYTHING
from support import browser as chromium
from support import spirv
from support.devices import (
    ADAPTERS,
    EVERY_STAGE,
    IN_SPIRV,
    LOWERED,
    ON_DAWN,
    REFERENCE,
    int64_modes,
    label,
    missing,
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("LANEWISE_EXAMPLES", "8")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

BROWSER_TARGET = replace(
    ANYTHING, name="browser", int64=False, int64_atomics=False, f16=False, f64=False
)
# These choose an adapter by its name, or reach into its bindings.
NEED_WGPU_NATIVE = ("test_devices.py", "test_faults.py", "whose_bug_it_is", "go_by_immediates")


def pytest_report_header():
    return f"adapters: {', '.join(map(str, ADAPTERS)) or 'none'}"


def pytest_addoption(parser):
    parser.addoption(
        "--every-adapter",
        action="store_true",
        help="run `spread` and SPIR-V cases on each software adapter",
    )


def is_anothers_turn(item, devices):
    """Whether `item` is a case on one of the software `devices`, and is dealt to another."""
    software = [found for found in devices if found.kind == "software"]
    params = item.callspec.params.values() if hasattr(item, "callspec") else ()
    for position, found in enumerate(software):
        if any(param is found for param in params):
            case = item.name.replace(label(found), "")
            return zlib.crc32(case.encode()) % len(software) != position
    return False


def is_dropped(item):
    if item.get_closest_marker("spread") and is_anothers_turn(item, ADAPTERS):
        return True
    return "route" not in item.fixturenames and is_anothers_turn(item, IN_SPIRV)


def pytest_collection_modifyitems(config, items):
    """Deals out the largest tables of cases, whose time goes to the drivers' compilers."""
    if ON_DAWN:
        items[:] = [item for item in items if not any(x in item.nodeid for x in NEED_WGPU_NATIVE)]
    if not config.getoption("--every-adapter"):
        dropped = set(filter(is_dropped, items))
        config.hook.pytest_deselected(items=list(dropped))
        items[:] = [item for item in items if item not in dropped]


def pytest_collection_finish():
    # Otherwise the collector spends a seventh of the run walking thousands of live test items.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


@pytest.fixture(params=[REFERENCE, EVERY_STAGE, *ADAPTERS, *IN_SPIRV], ids=label)
def device(request):
    """Runs a test on the reference, through every pass, and on each adapter in each language."""
    with request.param as current:
        yield current


@pytest.fixture(params=ADAPTERS or [None], ids=lambda found: found and label(found))
def adapter(request):
    if request.param is None:
        missing("this machine has no wgpu adapter")
    with request.param as current:
        yield current


@pytest.fixture(params=IN_SPIRV or [None], ids=lambda found: found and label(found))
def route(request):
    """Each way of running SPIR-V. These cases are never dealt out."""
    with request.param or missing("this machine has no wgpu adapter") as current:
        yield current


@pytest.fixture
def listing():
    """Validates a SPIR-V module, and gives its assembly."""
    return spirv.disassembled if spirv.HAS_TOOLS else missing("spirv-tools is not installed")


@pytest.fixture(params=[*ADAPTERS, *IN_SPIRV] or [None], ids=lambda found: found and label(found))
def shader_device(request):
    """Each adapter in each language."""
    with request.param or missing("this machine has no wgpu adapter") as current:
        yield current


@pytest.fixture(
    params=[REFERENCE, *ADAPTERS, "adopted"], ids=lambda d: d if d == "adopted" else label(d)
)
def runtime(request):
    """Each way of running: the reference, each adapter, and wgpu-py's public interface."""
    found = (
        lw.device(request.getfixturevalue("own_gpu"))
        if request.param == "adopted"
        else request.param
    )
    with found:
        yield found


@pytest.fixture(scope="session")
def own_gpu():
    """A device that a user opened, with WebGPU's least limits and no features."""
    import wgpu

    if not ADAPTERS:
        missing("this machine has no wgpu adapter")
    return wgpu.gpu.request_adapter_sync(power_preference="high-performance").request_device_sync()


@pytest.fixture(params=[REFERENCE, LOWERED, *ADAPTERS, *IN_SPIRV], ids=label)
def arithmetic_device(request):
    with request.param as current:
        yield current


@pytest.fixture(params=[REFERENCE, *ADAPTERS], ids=label)
def each_device(request):
    """Wide code is slow to compile, so most of it skips the interpreted stages and SPIR-V."""
    with request.param as current:
        yield current


@pytest.fixture
def modes():
    """The values of `int64=` that the current device can run; one, if no type is 64-bit."""

    def modes_for(*types):
        is_narrow = types and not any("64" in name for name in types)
        return ["emulate"] if is_narrow else int64_modes(lw.device())

    return modes_for


@pytest.fixture
def reference():
    with REFERENCE:
        yield REFERENCE


@pytest.fixture(scope="session")
def browser_if_installed():
    if chromium.CHROMIUM is None:
        yield None
    else:
        with chromium.open_browser() as opened:
            yield opened


@pytest.fixture
def browser(browser_if_installed):
    return browser_if_installed or missing("Chromium is not installed")


@pytest.fixture(autouse=True)
def chromium_accepts_what_ran(request, monkeypatch):
    """Sends the portable WGSL of every program that a test runs on the reference to Chromium."""
    ran = {}
    launch = REFERENCE.launch

    def record(program, *args):
        launch(program, *args)
        ran[program] = None

    monkeypatch.setattr(REFERENCE, "launch", record)
    opened = request.getfixturevalue("browser_if_installed")
    yield
    for program in ran if opened else ():
        has_f64_atomics = any(
            inst.op.startswith("atomic_") and inst.attr.buffer.element.name == "f64"
            for inst in program.kernel.instructions()
        )
        if not (program.options.native_int64 or program.options.native_float64 or has_f64_atomics):
            opened.assert_accepts(program.shader(BROWSER_TARGET, "wgsl").text)
