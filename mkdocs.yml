site_name: causalvae
site_description: Learn or test a causal graph, estimate effects and explain changes, with no tuning.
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
  - Find a graph:
      - Learning a graph: usage.md
      - What you already know: knowledge.md
      - How far to trust a graph: trust.md
      - The report: report.md
  - Test your own graph: fit.md
  - Estimate an effect: effects.md
  - Policies, cutoffs and survival: designs.md
  - Explain a change: explain.md
  - Kinds of data:
      - Messy tables: tables.md
      - Hidden causes: hidden.md
      - Time and subjects: time.md
      - Domains: domains.md
      - Modalities: modalities.md
  - Methods:
      - The default learner: method.md
      - Benchmark: benchmark.md
      - Evaluating and simulating: evaluate.md
      - The published methods: published.md
      - DANN: dann.md
      - CML: cml.md
  - Reference:
      - Commands: commands.md
      - Python: api.md
      - File formats: formats.md
      - DoWhy and pgmpy: handover.md
      - From gCastle, cdt or CausalNex: migrating.md
      - Architecture: architecture.md
      - Glossary: glossary.md
