"""`lanewise lsp`, in a process of its own, through pygls's client."""

import asyncio
import sys
import threading
from pathlib import Path
from queue import Queue

import pytest

types = pytest.importorskip("lsprotocol.types")
LanguageClient = pytest.importorskip("pygls.lsp.client").LanguageClient
to_fs_path = pytest.importorskip("pygls.uris").to_fs_path

SHAPES = """\
class Ball:
    centre: vec3[f32]
    radius: f32

    def area(self) -> f32:
        return 4 * pi * self.radius**2

def cube(x: u64) -> u64:
    "The third power; see ![this](http://example.invalid/a.png)."
    return x * x * x
"""
MAIN = """\
from shapes import Ball, cube as third
SALT: u64 = 99

@kernel
def measure(balls: Ball[n], keys: u64[n], out: Out[f32[n]]):
    for i in grid(n):
        ball = balls[i]
        print("😀😀", ball.radius)
        key = third(keys[i]) ^ SALT
        out[i] = sqrt(ball.area()) + f32(key)
"""


class Client:
    """Makes each call in a thread of its own, since Playwright has this one's event loop."""

    def __init__(self):
        self.real, self.loop = LanguageClient("test", "1"), asyncio.new_event_loop()
        self.diagnostics, self.messages, self.shown = Queue(), [], []
        on = self.real.feature
        on(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda found: self.diagnostics.put(found))
        on(types.WINDOW_SHOW_MESSAGE)(lambda found: self.messages.append(found.message))
        on(types.WINDOW_SHOW_DOCUMENT)(
            lambda found: self.shown.append(found.uri) or types.ShowDocumentResult(True)
        )

    def __getattr__(self, name):
        async def call(*args):
            result = getattr(self.real, name)(*args)
            return result and await result

        return lambda *args: asyncio.run_coroutine_threadsafe(call(*args), self.loop).result(120)


@pytest.fixture(scope="module")
def client():
    client = Client()
    (thread := threading.Thread(target=client.loop.run_forever, daemon=True)).start()
    client.start_io(sys.executable, "-m", "lanewise", "lsp")
    window = types.WindowClientCapabilities(
        show_document=types.ShowDocumentClientCapabilities(True)
    )
    client.initialize_async(types.InitializeParams(types.ClientCapabilities(window=window)))
    yield client
    client.shutdown_async(None)
    client.exit(None)
    client.stop()
    client.loop.call_soon_threadsafe(client.loop.stop)
    thread.join()
    client.loop.close()


class Editor:
    """One open file. In the texts that it is given, » marks the cursor."""

    def __init__(self, client, path):
        self.client, self.path, self.uri, self.version = client, path, path.as_uri(), 0
        self.file = types.TextDocumentIdentifier(self.uri)
        client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(self.uri, "lanewise", 0, ""))
        )

    def type(self, text):
        self.version += 1
        change = types.TextDocumentContentChangeWholeDocument(text.replace("»", ""))
        version = types.VersionedTextDocumentIdentifier(version=self.version, uri=self.uri)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(version, [change]))
        *above, before = text.partition("»")[0].split("\n")
        return self.file, types.Position(len(above), len(before.encode("utf-16-le")) // 2)

    def errors(self):
        while True:
            found = self.client.diagnostics.get(timeout=120)
            if (found.uri, found.version) == (self.uri, self.version):
                return found.diagnostics

    def hover(self, text):
        found = self.client.text_document_hover_async(types.HoverParams(*self.type(text)))
        return found and found.contents.value

    def offered(self, text):
        asked = types.CompletionParams(*self.type(text))
        return {x.label: x for x in self.client.text_document_completion_async(asked)}

    def definition(self, text):
        asked = types.DefinitionParams(*self.type(text))
        found = self.client.text_document_definition_async(asked)
        start = found.range.start
        return Path(to_fs_path(found.uri)).name, start.line + 1, start.character


@pytest.fixture
def editor(client, tmp_path):
    (folder := tmp_path / "my kernels").mkdir()
    (folder / "shapes.lw").write_text(SHAPES, "utf-8")
    return Editor(client, folder / "main.lw")


def at(text, marked):
    assert marked.replace("»", "") in text
    return text.replace(marked.replace("»", ""), marked, 1)


def test_errors_come_and_go_while_typing(editor):
    editor.type(MAIN.replace("ball.radius", "ball.radus").replace("\n", "\r\n"))
    (found,) = editor.errors()
    assert (found.code, found.range.start) == ("E201", types.Position(7, 27))
    assert "did you mean `radius`?" in found.message
    editor.type(MAIN)
    assert not editor.errors()


def test_an_error_in_an_import_leads_to_its_file_until_that_is_saved(editor):
    (shapes := editor.path.with_name("shapes.lw")).write_text(SHAPES.replace("x * x * x", "y"))
    editor.type(MAIN)
    (found,) = editor.errors()
    assert found.range.start == types.Position(0, 5) and "in shapes.lw" in found.message
    assert found.related_information[0].location.uri == shapes.as_uri()
    shapes.write_text(SHAPES)
    saved = types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(shapes.as_uri()))
    editor.client.text_document_did_save(saved)
    assert not editor.errors()


@pytest.mark.parametrize(
    ("marked", "says"),
    [
        ("k»ey = third", ["key: u64", "This line costs **", "`cube` ("]),
        ("th»ird(keys", ["def cube(x: u64) -> u64", r"The third power\; see \!\[this\]"]),
        ("(ke»ys[i])", ["keys: u64[n]"]),
        ("ball.rad»ius", ["ball.radius: f32"]),
        ("ball.ar»ea", ["def Ball.area(self: Ball) -> f32"]),
        ("»sqrt(", ["sqrt(a)", "Square root.", "`fast_math=True`"]),
        ("in gr»id", ["grid(*extents)", "A parallel loop"]),
        ("^ SA»LT", ["SALT: u64 = 99"]),
        ("balls: B»all", ["class Ball:\n    centre: vec3[f32]"]),
        ("for »i in", ["i: int"]),
        ("import Ball, c»ube", ["def cube(x: u64)"]),
        ("import B»all", ["class Ball:"]),
    ],
)
def test_hover(marked, says, editor):
    text = editor.hover(at(MAIN, marked))
    assert all(part in text for part in says), text


@pytest.mark.parametrize(
    ("line", "has", "lacks"),
    [
        ("x = sq»", {"sqrt", "ball", "keys", "n", "third", "SALT", "while"}, {"cube", "radius"}),
        ("x = (ball + »", {"ball", "i", "u64"}, {"_"}),
        ("x = min(1, ball.»", {"centre", "radius", "area"}, {"sqrt"}),
        ("if balls[(i + 1) % n].centre.»", {"x", "y", "z"}, {"w"}),
        ("x = (1 +\n  ball.»\n  + 2)", {"radius"}, set()),
        ("keys.sh»", {"shape"}, {"x"}),
        ("x = 1.»", set(), {"sqrt", "real"}),
        ("x = 1  # sq»", set(), {"sqrt"}),
    ],
)
def test_completion_in_a_half_typed_line(line, has, lacks, editor):
    offered = editor.offered(MAIN.replace("key = third(keys[i]) ^ SALT", line))
    assert has <= offered.keys() and not lacks & offered.keys()


def test_completion_knows_types_docs_and_libraries(editor):
    offered = editor.offered(MAIN + "        »")
    assert offered["ball"].detail == "ball: Ball"
    assert "rotated left" in offered["rotl"].documentation.value
    assert "ball" not in editor.offered(MAIN + "»")
    assert editor.offered("from »").keys() >= {"shapes", "lanewise.hashes"}
    assert editor.offered("from lanewise.»").keys() == {"hashes", "linalg", "random"}
    assert "xxh64" in editor.offered("from lanewise.hashes import x»\n")


@pytest.mark.parametrize(
    ("marked", "place"),
    [
        ("f32(k»ey)", ("main.lw", 9, 8)),
        ("grid(»n)", ("main.lw", 5, 24)),
        ("^ SALT»", ("main.lw", 2, 0)),
        ("»third(keys", ("shapes.lw", 8, 4)),
        ("import Ball, c»ube", ("shapes.lw", 8, 4)),
        ("from sh»apes", ("shapes.lw", 1, 0)),
        ("ball.r»adius", ("shapes.lw", 3, 4)),
        ("ball.»area", ("shapes.lw", 5, 8)),
    ],
)
def test_go_to_definition(marked, place, editor):
    assert editor.definition(at(MAIN, marked)) == place


def test_a_functions_wgsl_opens(editor):
    editor.type(MAIN)
    (lens,) = editor.client.text_document_code_lens_async(types.CodeLensParams(editor.file))
    show = types.ExecuteCommandParams(lens.command.command, lens.command.arguments)
    text = editor.client.workspace_execute_command_async(show)
    assert "fn measure(" in text and "// main.lw:9: key = third" in text
    assert Path(to_fs_path(editor.client.shown[-1])).read_text("utf-8") == text
    editor.type(MAIN.replace("SALT\n", "PEPPER\n"))
    assert editor.client.workspace_execute_command_async(show) is None
    assert "`PEPPER` is not defined" in editor.client.messages[-1]


def test_ir_is_checked_too(client, tmp_path):
    editor = Editor(client, tmp_path / "a.lwir")
    editor.type("lanewise-ir 1\ndef f(%a: u32) -> u32:\n  return %b\n")
    (found,) = editor.errors()
    assert found.range.start.line == 2


def test_a_half_typed_line_hides_nothing_else(editor):
    text = SHAPES.replace("4 * pi * self.radius**2", "self.") + MAIN.split("\n", 1)[1]
    text = text.replace("third", "cube").replace('print("😀😀", ball.radius)', "if key >")
    assert "ball: Ball" in editor.hover(at(text, "sqrt(b»all"))
    assert editor.definition(at(text, "ball.»area")) == ("main.lw", 5, 8)
    assert [found.range.start.line for found in editor.errors()] == [5, 16]
