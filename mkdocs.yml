site_name: altmin
# Plain file names, so that site/index.html opens without a server.
use_directory_urls: false

theme:
  name: material
  font: false  # The theme would fetch its fonts from another host.
  features: [content.code.copy, navigation.sections]

nav:
  - Start: index.md
  - Families:
      - spatial.md
      - using.md
      - covariance.md
      - correlation.md
      - mixture.md
      - kalman.md
      - completion.md
      - own.md
  - For all of them:
      - files.md
      - convergence.md
      - large.md
      - estimators.md
      - peers.md
  - Reference:
      - api.md
      - speed.md
      - internals.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            members: false
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
