"""Sphinx's settings. The source folder is the checkout, so that links work both there and on the site."""

import sys
from pathlib import Path

import davnet

sys.path.append(str(Path(__file__).parent))

project, release = "davnet", davnet.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "api_pages", "front_page"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "docs/api/*.rst"]
exclude_patterns = [".*", "build", "runs"]  # Not worth searching.
myst_heading_anchors = 4

default_role = "py:obj"  # In a docstring, `Name` links to that definition.
add_module_names = False
python_use_unqualified_type_names = True
autosummary_generate = False
suppress_warnings = ["autosummary.import_cycle"]  # A package may list a name that its parent describes.
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False  # Otherwise every `forward` would repeat torch's.
autodoc_default_options = {"undoc-members": True, "show-inheritance": True, "exclude-members": "model_config"}

html_theme = "furo"
html_title = f"davnet {release}"
html_show_copyright = False
html_copy_source = False
