"""Sphinx settings. The site builds offline, so nothing here may fetch a URL."""

import shutil
from pathlib import Path

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import adacost

project = "adacost"
author = "The adacost developers"
copyright = author
release = adacost.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "sg_execution_times.rst"]
templates_path = ["_templates"]

autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

copybutton_prompt_text = r">>> |\.\.\. "
copybutton_prompt_is_regexp = True

html_theme = "pydata_sphinx_theme"
html_title = f"adacost {release}"
html_static_path = ["_static"]
html_css_files = ["adacost.css"]
html_math_renderer = "mathml"
html_show_sourcelink = False
html_sidebars = {"getting_started": [], "benchmarks": [], "contributing": []}
html_theme_options = {"navbar_align": "left", "header_links_before_dropdown": 6}

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "subsection_order": ["../examples/boosting", "../examples/workflows", "*"],
    "within_subsection_order": "FileNameSortKey",
    "backreferences_dir": "generated/backreferences",
    "doc_module": ("adacost",),
    "reference_url": {"adacost": None},
    "remove_config_comments": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "capture_repr": ("_repr_html_",),
}


def visit_math(translator, node):
    """Write a formula as MathML, which browsers draw without fetching MathJax."""
    is_block = isinstance(node, nodes.math_block)
    for formula in node.astext().split("\n\n"):
        translator.body.append(tex2mathml(formula, as_block=is_block))
    raise nodes.SkipNode


def escape_shapes(app, what, name, obj, options, lines):
    """Keep a shape such as ``(n_features_in_,)`` from being read as a link."""
    lines[:] = [line.replace("_,)", r"\_,)") for line in lines]


def copy_reports(app, error):
    """Publish the pages that gallery examples have written beside their own."""
    for page in Path(app.srcdir).parent.glob("examples/*/*_report.html"):
        folder = Path(app.outdir, "auto_examples", page.parent.name)
        if folder.is_dir():
            shutil.copy(page, folder)


def setup(app):
    app.connect("build-finished", copy_reports)
    app.connect("autodoc-process-docstring", escape_shapes)
    app.add_html_math_renderer("mathml", (visit_math, None), (visit_math, None))
