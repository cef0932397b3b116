#!/usr/bin/env bash
# Installs a spaCy model for the given Python: from conda-forge if a conda tool is on PATH, else by `spacy download`.
# Usage: scripts/spacy-model.sh PYTHON [MODEL]
set -euo pipefail
python=$1
model=${2:-en_core_web_sm}

if "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$model"; then
  exit 0
fi
conda=$(type -P micromamba || type -P mamba || type -P conda || true)
if [ -z "$conda" ]; then
  exec "$python" -m spacy download "$model"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$conda" create --quiet --yes --prefix "$scratch/env" --override-channels --channel conda-forge --no-deps \
  "spacy-model-$model=3.8"
# Where the package lands depends on whether the tool put a Python beside it.
metadata=$(find "$scratch/env" -type d -name "$model-*.dist-info" | head -n 1)
site=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
cp -R "$metadata" "$(dirname "$metadata")/$model" "$site/"
