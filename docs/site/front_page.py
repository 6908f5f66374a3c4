"""A Sphinx extension that makes the README the site's front page, and gives it the table of contents."""

import re
import shutil

from sphinx.application import Sphinx


def toctree(caption: str, entries: list[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *entries, "```", ""])


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """The guides come in the order of the README's table, and then any that it leaves out."""
    if name != app.config.root_doc:
        return
    listed = re.findall(r"^\| \[.*?\]\((docs/[\w-]+)\.md\)", source[0], re.MULTILINE)
    unlisted = sorted({f"docs/{page.stem}" for page in app.srcdir.glob("docs/*.md")} - set(listed))
    source[0] += toctree("Guides", [*listed, *unlisted])
    source[0] += toctree("API reference", ["docs/api/*"])
    source[0] += toctree("Project", ["CONTRIBUTING", "CHANGELOG"])


def write_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("build-finished", write_index)
