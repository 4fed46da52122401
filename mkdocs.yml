site_name: fedextend
site_description: One causal graph from tables that stay at their sites
site_dir: build/manual
# So that the built pages also open from a folder, without a server.
use_directory_urls: false
strict: true
hooks: [docs/tables.py]
exclude_docs: |
  tables.py
  __pycache__
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  # It would be loaded from another host.
  highlightjs: false
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that a Git host gives the same headings.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            merge_init_into_class: true
nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - How to:
      - Prepare the files: input.md
      - Declare visits, weights or survival: designs.md
      - Choose a method: choosing.md
      - Estimate an effect: effects.md
      - Judge how sure it is: certainty.md
      - Act on a caveat: caveats.md
      - Share a report: report.md
      - Use causal-learn and pgmpy: hosts.md
      - Run a site: stewards.md
      - Deploy a study: deployment.md
      - Read an audit log: audit.md
  - Reference:
      - Glossary: glossary.md
      - Overview of the API: api.md
      - Functions and classes: reference.md
      - Policies and disclosure: privacy.md
      - Benchmarks: benchmarks.md
  - Theory:
      - Methods: methods.md
      - Differential privacy: differential-privacy.md
      - Architecture: architecture.md
