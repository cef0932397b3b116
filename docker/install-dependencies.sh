#!/usr/bin/env bash
# Makes .venv with all that depmask needs. It reads pyproject.toml alone, so a change to the code keeps this layer.
# Usage: [TORCH_BACKEND=cpu] docker/install-dependencies.sh EXTRA,EXTRA... [REQUIREMENT...]
set -euo pipefail
IFS=, read -ra extras <<< "$1"
shift

python3 -m venv .venv
.venv/bin/python -m pip install --quiet 'uv>=0.13,<0.14'
# Compiled now, or each container would compile torch and transformers anew as it starts.
export UV_COMPILE_BYTECODE=${UV_COMPILE_BYTECODE:-1}
.venv/bin/uv pip install --quiet --python .venv/bin/python ${TORCH_BACKEND:+"--torch-backend=$TORCH_BACKEND"} \
  --requirements pyproject.toml "${extras[@]/#/--extra=}" "$@"
