"""Writes `api.md`, the reference of the Python API, from the source's docstrings."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = (
    "vwjax",
    "vwjax.sim",
    "vwjax.verifier",
    "vwjax.render",
    "vwjax.data",
    "vwjax.envs",
    "vwjax.retriever",
    "vwjax.agent",
    "vwjax.rl",
    "vwjax.baselines",
    "vwjax.integrations.gymnasium",
    "vwjax.integrations.gymnax",
    "vwjax.integrations.trl",
    "vwjax.integrations.verl",
)
_INTRODUCTION = """# Python API

`make docs` writes this page from the docstrings, so edit those and not this file. Shapes are in
square brackets, with B for worlds in a batch, N for slots, E for edits, C for criteria and V for
views. The [glossary](glossary.md) explains the terms."""


def page() -> str:
    links = " · ".join(f"[{name}](#{name.replace('.', '')})" for name in MODULES)
    blocks = [_INTRODUCTION, links]
    for name in MODULES:
        module = importlib.import_module(name)
        blocks += [f"## {name}", inspect.getdoc(module) or ""]
        for export in module.__all__:
            blocks += [f"### {export}", *_describe(getattr(module, export))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _describe(value: object) -> Iterator[str]:
    value = inspect.unwrap(value) if callable(value) else value
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        yield f"The constant `{value!r}`."
        return
    source = inspect.getsource(value)
    (node,) = ast.parse(source).body
    if isinstance(node, ast.FunctionDef):
        yield from _function(node)
        return
    assert isinstance(node, ast.ClassDef)
    yield _prose(node)
    if rows := list(_fields(node, source.splitlines())):
        yield "\n".join(["| Field | Type and default | Meaning |", "|---|---|---|", *rows])
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and ast.get_docstring(method):
            is_validator = any("validator" in ast.unparse(each) for each in method.decorator_list)
            if not is_validator and (method.name == "__init__" or method.name[0] != "_"):
                yield from _function(method, node.name)


def _function(node: ast.FunctionDef, owner: str = "") -> Iterator[str]:
    name = f"{owner}.{node.name}".strip(".").removesuffix(".__init__")
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
    result = f" -> {ast.unparse(node.returns)}" if node.returns and name != owner else ""
    signature = f"{name}{'' if is_property else f'({arguments})'}{result}"
    yield f"```\n{textwrap.fill(signature, 100, subsequent_indent='    ')}\n```"
    yield _prose(node)


def _fields(node: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    """A field is described by the comment on its line, and by the string after it."""
    for field, after in zip(node.body, [*node.body[1:], None], strict=True):
        if not isinstance(field, ast.AnnAssign | ast.Assign):
            continue
        name, rest = re.split(r": | (?==)", ast.unparse(field), maxsplit=1)
        if name.startswith(("_", "model_")):
            continue
        meaning = lines[(field.end_lineno or 1) - 1].partition("  # ")[2]
        if isinstance(after, ast.Expr):
            meaning += " " + ast.literal_eval(after.value)
        cells = (f"`{name}`", f"`{rest}`", " ".join(meaning.split()))
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _prose(node: ast.ClassDef | ast.FunctionDef) -> str:
    """Turns the indented sections of a docstring, such as `Args:`, into lists."""
    text = re.sub(r"\n {8}", " ", ast.get_docstring(node) or "")
    text = re.sub(r"^ {4}(\*{0,2}\w+): ", r"- `\1`: ", text, flags=re.M)
    text = re.sub(r"^(Args|Returns|Raises|Attributes):$", r"**\1:**", text, flags=re.M)
    return re.sub(r"^ {4}", "", text, flags=re.M)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
