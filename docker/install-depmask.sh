#!/usr/bin/env bash
# Builds depmask's wheel and installs it into .venv, leaving no source behind.
set -euo pipefail

.venv/bin/uv build --quiet --wheel --python .venv/bin/python
export UV_COMPILE_BYTECODE=${UV_COMPILE_BYTECODE:-1}
.venv/bin/uv pip install --quiet --python .venv/bin/python --no-deps dist/depmask-*.whl
.venv/bin/uv pip check --quiet --python .venv/bin/python
rm -rf build dist src
