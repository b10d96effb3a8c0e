"""Chromium's WGSL compiler, which refuses much that naga lets through."""

import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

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


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *args):
        pass


class Browser:
    def __init__(self, page):
        self.page = page
        self.features = page.evaluate(OPEN_DEVICE)
        self.accepted = set()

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
    with HTTPServer(("127.0.0.1", 0), BlankPage) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page = chromium.new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        yield Browser(page)
        chromium.close()
        server.shutdown()
