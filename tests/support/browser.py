"""Chromium: its WGSL compiler, which refuses much that naga lets through, and its pages."""

import shutil
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
OPEN_DEVICE = """async () => {
    const adapter = await navigator.gpu.requestAdapter();
    const requiredFeatures = ["subgroups", "shader-f16"].filter((f) => adapter.features.has(f));
    window.device = await adapter.requestDevice({ requiredFeatures });
    return requiredFeatures;
}"""
COMPILE = """async (code) => {
    device.pushErrorScope("validation");
    const info = await device.createShaderModule({ code }).getCompilationInfo();
    await device.popErrorScope();
    return info.messages
        .filter((m) => m.type === "error")
        .map((m) => `${m.lineNum}:${m.linePos}: ${m.message}`);
}"""


class Pages(SimpleHTTPRequestHandler):
    """A blank page, and each of the server's `folders` under its position."""

    def do_GET(self):
        if self.path.count("/") > 1:
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        return self.end_headers()

    def translate_path(self, path):
        _, position, rest = path.split("/", 2)
        self.directory = str(self.server.folders[int(position)])
        return super().translate_path("/" + rest)

    def log_message(self, *args):
        pass


class Browser:
    def __init__(self, page, server):
        self.page, self._server = page, server
        self.features = page.evaluate(OPEN_DEVICE)
        self.accepted = set()

    def serve(self, folder):
        """Its address."""
        self._server.folders.append(folder)
        return f"http://127.0.0.1:{self._server.server_port}/{len(self._server.folders) - 1}/"

    @contextmanager
    def tab(self, **settings):
        """A new page, in which a script's error fails the test."""
        with self.page.context.browser.new_page(**settings) as page:
            errors = []
            page.on("pageerror", lambda error: errors.append(error))
            yield page
        assert not errors

    def errors(self, wgsl):
        return self.page.evaluate(COMPILE, wgsl)

    def assert_accepts(self, wgsl):
        if wgsl not in self.accepted:
            errors = self.errors(wgsl)
            assert not errors, f"Chromium refuses this shader: {errors}\n{wgsl}"
            self.accepted.add(wgsl)


@contextmanager
def open_browser():
    from playwright.sync_api import sync_playwright

    # WebGPU needs a secure context, which a page from the loopback address is.
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server, sync_playwright() as playwright:
        server.folders = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page = chromium.new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        yield Browser(page, server)
        chromium.close()
        server.shutdown()
