site_name: causalvae
site_description: Learn a causal graph from a table, with no tuning.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Quick start: index.md
  - Guides:
      - Learning a graph: usage.md
      - A graph of your own: fit.md
      - Messy tables: tables.md
      - What you already know: knowledge.md
      - How far to trust a graph: trust.md
      - Model checks: checks.md
      - Hidden causes: hidden.md
      - Time and subjects: time.md
      - Domains: domains.md
      - Modalities: modalities.md
      - Effects: effects.md
      - Explaining a change: explain.md
      - The report: report.md
      - Notebooks, DoWhy and pgmpy: handover.md
      - From gCastle, cdt or CausalNex: migrating.md
  - Methods:
      - The default learner: method.md
      - The published methods: published.md
      - DANN: dann.md
      - CML: cml.md
      - Evaluating and simulating: evaluate.md
      - Benchmark: benchmark.md
  - Reference:
      - Commands: commands.md
      - Python: api.md
      - File formats: formats.md
      - Architecture: architecture.md
