#!/usr/bin/env bash
# Fetches parsers' English models, so that no worker downloads one. spaCy's goes into .venv, the others into models/.
# Usage: docker/fetch-models.sh "spacy stanza benepar"
set -euo pipefail

for parser in $1; do
  case $parser in
    spacy)
      scripts/spacy-model.sh .venv/bin/python
      ;;
    stanza)
      .venv/bin/python -c 'import stanza; stanza.download("en", "models/stanza", processors="tokenize,pos,lemma,depparse")'
      # stanza downloads into temporary files, which only their owner may read.
      chmod -R a+rX models/stanza
      ;;
    benepar)
      .venv/bin/python -c 'import benepar; benepar.download("benepar_en3", download_dir=".", raise_on_error=True)'
      rm models/benepar_en3.zip
      ;;
    *)
      echo "$0: unknown parser $parser; choose from spacy, stanza and benepar" >&2
      exit 1
      ;;
  esac
done
