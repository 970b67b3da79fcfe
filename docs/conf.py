"""Sphinx's settings for `make docs`. The site loads nothing from anywhere else."""

import re

project = "colme"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 4
smartquotes = False  # It would turn --flag into a dash.
default_role = "literal"
highlight_language = "text"

autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
python_maximum_signature_line_length = 88
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "The colme manual"
html_copy_source = False
html_show_copyright = False
html_static_path = ["tools/site.css"]
html_css_files = ["site.css"]

AT_THE_TOP = ("changelog", "contributing")


def _navigation(index):
    """The sidebar has each section of index.md, with the pages that its list names."""
    for caption, text in re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", index, re.M | re.S):
        if pages := re.findall(r"^- \[(.*?)\]\((.*?)\.md\)", text, re.M):
            entries = "".join(f"{title} <{page}>\n" for title, page in pages)
            yield f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def _adapt(app, page, source):
    """Pages are plain Markdown, so that they also read well in the repository."""
    if page in AT_THE_TOP:
        source[0] = (app.srcdir.parent / f"{page.upper()}.md").read_text().replace("](docs/", "](")
    for name in AT_THE_TOP:
        source[0] = re.sub(rf"\]\((\.\./)?{name.upper()}\.md", f"]({name}.md", source[0])
    if page == "index":
        source[0] += "".join(_navigation(source[0]))


def setup(app):
    app.connect("source-read", _adapt)
