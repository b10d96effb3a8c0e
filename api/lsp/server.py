"""Speaks the Language Server Protocol, through pygls."""

import asyncio
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

import lanewise
from lanewise.base.errors import Diagnostic, LanewiseError
from lanewise.base.source import Span
from lanewise.explain.listings import wgsl_code
from lanewise.ir.target import WEBGPU
from lanewise.lsp import completions, hovers, names
from lanewise.lsp.document import Document

T = TypeVar("T")

SHOW_WGSL = "lanewise.showWgsl"
_PAUSE_SECONDS = 0.15  # in typing, before a file is checked

server = LanguageServer("lanewise", lanewise.__version__)
# The compiler works in one thread, so that the server can take in edits meanwhile.
_compiler = ThreadPoolExecutor(1)
_shaders = tempfile.TemporaryDirectory(prefix="lanewise-")
_checks: dict[str, asyncio.Task[None]] = {}


@lru_cache(maxsize=16)
def _document(uri: str, text: str) -> Document:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Document(text, path or uri, Path(path) if path else None)


async def _ask(uri: str, question: Callable[[Document], T]) -> T:
    text = server.workspace.get_text_document(uri).source
    return await asyncio.wrap_future(_compiler.submit(lambda: question(_document(uri, text))))


def _offset(document: Document, position: types.Position) -> int:
    source = document.typed
    at = server.workspace.position_codec.position_from_client_units(source.lines, position)
    line = min(at.line, len(source.lines) - 1)
    return source.line_starts[line] + min(at.character, len(source.lines[line]))


def _range(span: Span) -> types.Range:
    ends = span, Span(span.source, *[min(span.end, len(span.source.text))] * 2)
    whole = types.Range(*(types.Position(each.line - 1, each.column - 1) for each in ends))
    return server.workspace.position_codec.range_to_client_units(span.source.lines, whole)


def _location(uri: str, document: Document, span: Span) -> types.Location:
    is_own = span.source in (document.source, document.typed)
    return types.Location(
        uri if is_own else Path(span.source.name).resolve().as_uri(), _range(span)
    )


def _diagnostic(uri: str, document: Document, found: Diagnostic) -> types.Diagnostic:
    span, notes, message = found.span, list(found.notes), found.message
    if span.source is not document.typed:
        # It is shown at the import through which it came, and leads on from there.
        notes.insert(0, (message, span))
        message = message if span.is_nowhere else f"in {Path(span.source.name).name}: {message}"
        span = names.import_of(document, span.source) or Span(document.source, 0, 0)
    related = [
        types.DiagnosticRelatedInformation(_location(uri, document, where), note)
        for note, where in notes
        if not where.is_compilers
    ]
    return types.Diagnostic(
        _range(span),
        f"{message}\nfix: {found.fix}",
        types.DiagnosticSeverity.Error,
        code=str(found.code),
        source="lanewise",
        related_information=related,
    )


async def _check(uri: str) -> None:
    await asyncio.sleep(_PAUSE_SECONDS)
    version = server.workspace.get_text_document(uri).version
    found = await _ask(uri, lambda own: [_diagnostic(uri, own, each) for each in own.errors])
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, version))


def _check_soon(uri: str) -> None:
    if uri in _checks:
        _checks[uri].cancel()
    _checks[uri] = asyncio.ensure_future(_check(uri))


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(params: types.DidOpenTextDocumentParams) -> None:
    _document.cache_clear()  # what it imports may have changed since it was last open
    _check_soon(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def changed(params: types.DidChangeTextDocumentParams) -> None:
    _check_soon(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def saved(_: types.DidSaveTextDocumentParams) -> None:
    """Imports are read from the disk, so any open file may now mean something else."""
    _document.cache_clear()
    for uri in list(_checks):
        _check_soon(uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    if check := _checks.pop(uri := params.text_document.uri, None):
        check.cancel()
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    found = await _ask(uri, lambda own: hovers.hover(own, _offset(own, params.position)))
    return types.Hover(_markdown(found[0]), _range(found[1])) if found else None


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
async def complete(params: types.CompletionParams) -> list[types.CompletionItem]:
    uri = params.text_document.uri
    found = await _ask(uri, lambda own: completions.completions(own, _offset(own, params.position)))
    return [
        types.CompletionItem(
            each.label,
            kind=types.CompletionItemKind[each.kind],
            detail=each.detail,
            documentation=_markdown(each.doc) if each.doc else None,
        )
        for each in found
    ]


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
async def definition(params: types.DefinitionParams) -> types.Location | None:
    def find(document: Document) -> types.Location | None:
        node = names.expression_at(document, _offset(document, params.position))
        span = node and names.definition_of(document, node)
        return _location(params.text_document.uri, document, span) if span else None

    return await _ask(params.text_document.uri, find)


def _showing(uri: str, name: str) -> types.Command:
    return types.Command(title=f"Show the WGSL of {name}", command=SHOW_WGSL, arguments=[uri, name])


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
async def lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
    def find(document: Document) -> list[types.CodeLens]:
        shown = (node.name for node in document.definitions if document.compiled(node))
        return [types.CodeLens(_range(document.span(x)), _showing(uri, x.id)) for x in shown]

    return await _ask(uri := params.text_document.uri, find)


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION)
async def actions(params: types.CodeActionParams) -> list[types.Command]:
    def find(document: Document) -> list[types.Command]:
        node = document.definition_at(_offset(document, params.range.start))
        return [_showing(uri, node.name.id)] if node and document.compiled(node) else []

    return await _ask(uri := params.text_document.uri, find)


@server.command(SHOW_WGSL)
async def show_wgsl(uri: str, name: str) -> str | None:
    """Opens the shader in the editor, with its source as comments, and gives its text too."""

    def write(document: Document) -> str:
        nodes = (node for node in document.definitions if node.name.id == name)
        if not (member := next(map(document.compiled, nodes), None)):
            raise LanewiseError(f"`{name}` has errors, or cannot be called on its own")
        return wgsl_code(member._shown({}), WEBGPU, with_source=True)

    try:
        text = await _ask(uri, write)
    except LanewiseError as problem:
        server.window_show_message(types.ShowMessageParams(types.MessageType.Error, str(problem)))
        return None
    (path := Path(_shaders.name, f"{name}.wgsl")).write_text(text, "utf-8")
    window = server.client_capabilities.window
    if window and window.show_document and window.show_document.support:
        await server.window_show_document_async(
            types.ShowDocumentParams(path.as_uri(), take_focus=True)
        )
    return text
