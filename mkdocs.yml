site_name: sparsekit
site_description: Fast COO and CSR tensors on Numba kernels, with NumPy's answers
use_directory_urls: false # so that the site can be read from disk

theme:
  name: material
  font: false # the default fonts come from another host
  features: [navigation.sections, navigation.footer]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., kernels]
          options:
            docstring_style: numpy
            extensions: [tools/render_docstrings.py]
            force_inspection: true # methods are assigned from ops, which only an import shows
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - accelerate.md
      - scipy.md
      - paddle.md
  - Computing:
      - operations.md
      - indexing.md
      - einsum and tensor products: einsum.md
      - graphs.md
      - statistics.md
      - linalg.md
      - fusing.md
      - dense.md
      - files.md
      - semantics.md
  - Learning:
      - gradients.md
      - nn.md
      - point-clouds.md
  - Other libraries:
      - numpy.md
      - numba.md
      - scipy-and-friends.md
      - pytorch.md
  - Running:
      - performance.md
      - caching.md
      - threads.md
      - scaling.md
      - gpu.md
      - Accuracy: accuracy.md
      - limits.md
  - Reference:
      - reference/tensors.md
      - reference/making.md
      - reference/elementwise.md
      - reference/products.md
      - reference/shapes.md
      - reference/linalg.md
      - reference/nn.md
      - reference/functional.md
      - reference/settings.md
      - reference/npz.md
  - Contributing:
      - architecture.md
      - benchmarks.md
