"""The manual's site. From the top of the repository: sphinx-build -W docs site"""

import robfit

project = "robfit"
release = robfit.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext"]

# Pages link to each other's headings as they do on GitHub.
myst_heading_anchors = 4
myst_ref_domains = ["std", "py"]
# Smart quotes would turn an option's two hyphens into a dash, and spoil a formula that is copied.
smartquotes = False

default_role = "literal"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
# These keep "a, b : type" as one entry.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"robfit {release}"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["site.css"]
