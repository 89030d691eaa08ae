"""Makes generated code read as if it were written by hand."""

import ast
import io
import textwrap
import tokenize
from collections.abc import Iterable

WIDTH = 100
INDENT = "    "
Definition = ast.FunctionDef | ast.ClassDef
Import = ast.Import | ast.ImportFrom


def names_read(nodes: Iterable[ast.AST]) -> set[str]:
    names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Load)}


def names_bound(node: ast.stmt) -> set[str]:
    """Empty unless binding them is all that the statement is for."""
    if isinstance(node, Definition):
        return {node.name}
    if isinstance(node, Import):
        return {each.asname or each.name.partition(".")[0] for each in node.names}
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        return {node.targets[0].id}
    return set()


def without_unused(statements: list[ast.stmt], users: list[ast.stmt]) -> list[ast.stmt]:
    """Leaves out each import, definition and variable that neither they nor the `users` read."""
    read = names_read([*statements, *users])
    kept = [each for each in statements if not names_bound(each) or names_bound(each) & read]
    return kept if len(kept) == len(statements) else without_unused(kept, users)


class UnusedResults(ast.NodeTransformer):
    """An op whose result a function does not read is still called, but its result gets no name."""

    def visit_FunctionDef(self, function: ast.FunctionDef) -> ast.FunctionDef:
        read, body = names_read([function]), []
        for each in function.body:
            if (
                not isinstance(each, ast.Assign)
                or not names_bound(each)
                or names_bound(each) & read
            ):
                body.append(each)
            elif not isinstance(each.value, ast.Name | ast.Attribute | ast.Constant):
                body.append(ast.Expr(each.value))
        function.body = body
        return function


def tokens_of(line: str) -> list[tokenize.TokenInfo]:
    """A line of `ast.unparse` is a whole statement, or the head of one."""
    return list(tokenize.generate_tokens(io.StringIO(line).readline))


def with_double_quotes(line: str) -> str:
    for token in tokens_of(line):
        text, start, end = token.string, token.start[1], token.end[1]
        if token.type == tokenize.STRING and text[0] == "'" and not {'"', "\\"} & set(text):
            line = f'{line[:start]}"{text[1:-1]}"{line[end:]}'
    return line


def wrapped(line: str, margin: str) -> list[str]:
    """A line that is too long continues after a comma within brackets."""
    if len(margin + line) <= WIDTH:
        return [margin + line]
    depth, cuts = 0, [0]
    for token in tokens_of(line):
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
            if depth and token.string == ",":
                cuts.append(token.end[1])
    lines = [margin + line[: cuts[1]] if len(cuts) > 1 else margin + line]
    for start, end in zip(cuts[1:], [*cuts[2:], len(line)], strict=False):
        if len(lines[-1]) + end - start <= WIDTH:
            lines[-1] += line[start:end]
        else:
            lines.append(margin + INDENT + line[start:end].lstrip())
    return lines


def render(statements: list[ast.stmt], margin: str = "") -> str:
    blocks = []
    for each in statements:
        lines = []
        for line in ast.unparse(UnusedResults().visit(each)).strip().split("\n"):
            code = line.lstrip()
            own = margin + line.removesuffix(code)
            lines += wrapped(with_double_quotes(code), own) if code else [""]
        gap = "\n" * isinstance(each, Definition)
        blocks.append(gap + "\n".join(lines).replace(":\n\n", ":\n") + gap)
    return "\n".join(blocks).replace("\n\n\n", "\n\n").strip("\n")


def text_block(text: str) -> str:
    """A string literal that shows its lines as they are, if they allow that."""
    is_plain = '"""' not in text and "\\" not in text and text.replace("\n", "").isprintable()
    return f'"""\n{text.strip()}\n"""' if is_plain else repr(text)


def docstring(*paragraphs: str) -> str:
    safe = (each.encode("unicode_escape").decode().replace('"', "'") for each in paragraphs)
    filled = (textwrap.fill(each, WIDTH - 3, break_long_words=False) for each in safe)
    return '"""' + "\n\n".join(filled) + '\n"""'
