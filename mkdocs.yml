# `mkdocs build` writes the site to build/site. It reads the sources, so nothing need be compiled.
site_name: fusedloss
site_dir: build/site
strict: true
use_directory_urls: false  # The site also works from disk.
exclude_docs: "*.py"
watch: [python]

theme:
  name: readthedocs
  highlightjs: false

# This only sets the order. The hooks append any other page, and a page for each public module.
nav:
  - index.md
  - losses.md
  - custom.md
  - keywords.md
  - inputs.md
  - choosing.md
  - pipelines.md
  - backtest.md
  - metrics.md
  - torch.md
  - linear.md
  - boosting.md
hooks: [tools/docs_site.py]

validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: ["tools/docs_site.py:Signatures"]
            filters: ["!^_", "^__call__$", "!^(extra_repr|get_xgb_params)$"]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
            docstring_section_style: list
            heading_level: 1
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
