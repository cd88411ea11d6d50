"""The README and the docs as Markdown, and which of their code blocks the tests have taken."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

CHECKOUT = Path(__file__).parents[3]
# How the paragraph after a block begins if no test runs it. The reason follows.
NOT_RUN = re.compile(r"Not run by a test: \w+ \w+ \w+")

TAKEN: set["Block"] = set()


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    heading: str
    # Empty for an indented block.
    language: str
    # For checks. A test that runs the block calls `take`.
    source: str
    is_marked: bool

    def take(self) -> str:
        TAKEN.add(self)
        return self.source

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


class Page:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._tokens = MarkdownIt("commonmark").enable("table").parse(text)

    def blocks(self, heading: str | None = None, language: str | None = None) -> list[Block]:
        """Directly under `heading`, and not under a lower one."""
        return [
            block
            for block in self._blocks()
            if heading in (None, block.heading) and language in (None, block.language)
        ]

    def take(self, heading: str | None = None, language: str | None = None) -> list[str]:
        """The text of those blocks that are not marked, which the caller must run."""
        found = [block.take() for block in self.blocks(heading, language) if not block.is_marked]
        if not found:
            raise LookupError(f"{self.name} has no code block under '{heading}'")
        return found

    def spans(self) -> list[str]:
        """The code in prose and in tables."""
        return [child.content for child in self._inline() if child.type == "code_inline"]

    def links(self) -> list[str]:
        targets = (child.attrs.get("href") or child.attrs.get("src") for child in self._inline())
        return [str(target) for target in targets if target]

    def anchors(self) -> set[str]:
        """As GitHub makes them from headings."""
        anchors: set[str] = set()
        for index, token in enumerate(self._tokens):
            if token.type == "heading_open":
                slug = re.sub(r"[^\w -]", "", self._text(index + 1).lower()).replace(" ", "-")
                numbered = (f"{slug}-{number}" for number in range(1, len(anchors) + 1))
                anchors.add(next(name for name in (slug, *numbered) if name not in anchors))
        return anchors

    def _blocks(self) -> Iterator[Block]:
        heading = ""
        for index, token in enumerate(self._tokens):
            if token.type == "heading_open":
                heading = self._text(index + 1)
            elif token.type in ("fence", "code_block") and token.map:
                follows = [each.type for each in self._tokens[index + 1 : index + 2]]
                marked = follows == ["paragraph_open"] and NOT_RUN.match(self._text(index + 2))
                line = token.map[0] + 1
                yield Block(self.name, line, heading, token.info, token.content, bool(marked))

    def _inline(self) -> Iterator[Token]:
        for token in self._tokens:
            yield from token.children or ()

    def _text(self, index: int) -> str:
        """What a reader sees of a heading or a paragraph."""
        children = self._tokens[index].children or ()
        shown = (child for child in children if child.type != "html_inline")
        return "".join(" " if child.type == "softbreak" else child.content for child in shown)


@cache
def page(name: str) -> Page:
    return Page(name, (CHECKOUT / name).read_text())


def all_pages() -> list[Page]:
    docs = sorted(str(file.relative_to(CHECKOUT)) for file in CHECKOUT.glob("docs/*.md"))
    return [page(name) for name in ("README.md", *docs)]
