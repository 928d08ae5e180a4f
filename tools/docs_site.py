"""MkDocs hooks, which add to docs/ what the site needs and the plain files don't."""

import posixpath
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
# Holds a page for each file outside docs/ that a page links to.
OUTSIDE = "repository/"
# The path of a relative link, or else a block of code, in which nothing is a link.
LINK = re.compile(r"(?ms)^ *(`{3,}).*?^ *\1|`[^`\n]*`|(?<=\]\()(?P<path>[^):#\s]+)(?=[)#])")


def public_modules() -> list[str]:
    found = (ROOT / "python/fusedloss").glob("[a-z]*")
    names = sorted(path.stem for path in found if path.suffix == ".py" or path.is_dir())
    return ["fusedloss", *(f"fusedloss.{name}" for name in names)]


def on_config(config: MkDocsConfig) -> None:
    others = sorted({page.name for page in DOCS.glob("*.md")} - {*config.nav})
    reference = [{module: f"api/{module}.md"} for module in public_modules()]
    config.nav += [*others, {"API reference": reference}]


def on_files(files: Files, config: MkDocsConfig) -> None:
    pending = [(file.src_uri, file.content_string) for file in files.documentation_pages()]
    while pending:
        page, text = pending.pop()
        for link in LINK.finditer(text):
            if not link["path"]:
                continue
            target = linked_file(page, link["path"])
            # MkDocs itself reports a link to nothing.
            if target.exists() and not files.get_file_from_path(uri := uri_of(target)):
                content, hidden = as_markdown(target), InclusionLevel.NOT_IN_NAV
                files.append(File.generated(config, uri, content=content, inclusion=hidden))
                pending.append((uri, content))
    for module in public_modules():
        files.append(File.generated(config, f"api/{module}.md", content=f"::: {module}"))


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    here = page.file.src_uri

    def within_site(link: re.Match[str]) -> str:
        if not link["path"]:
            return link[0]
        return posixpath.relpath(
            uri_of(linked_file(here, link["path"])), posixpath.dirname(here) or "."
        )

    return LINK.sub(within_site, markdown)


def linked_file(page: str, path: str) -> Path:
    source = ROOT / page.removeprefix(OUTSIDE) if page.startswith(OUTSIDE) else DOCS / page
    return (source.parent / path).resolve()


def uri_of(file: Path) -> str:
    if file.is_relative_to(DOCS) and file.suffix != ".py":
        return file.relative_to(DOCS).as_posix()
    return f"{OUTSIDE}{file.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def as_markdown(file: Path) -> str:
    title = f"# `{file.relative_to(ROOT).as_posix()}`\n\n"
    if file.is_dir():
        names = sorted(each.name for each in file.glob("[!._]*"))
        return title + "".join(f"- [{name}]({file.name}/{name})\n" for name in names)
    text = file.read_text(encoding="utf-8")
    return text if file.suffix == ".md" else f"{title}````{file.suffix[1:]}\n{text}````\n"


class Signatures(griffe.Extension):
    """Mends what a reader of the source alone gets wrong."""

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        """Such a result is typed by overloads or a decorator, and its docstring describes it."""
        if str(func.returns) == "Any":
            func.returns = None

    def on_class_instance(self, *, cls: griffe.Class, **_: Any) -> None:
        """`Loss.__init_subclass__` makes each loss a dataclass."""
        if cls.path.startswith("fusedloss._losses.") and cls.bases:
            dataclass = griffe.ExprName("dataclasses.dataclass")
            cls.decorators.append(griffe.Decorator(dataclass, lineno=None, endlineno=None))
