#!/usr/bin/env bash
# Leaves Beam's Flink job server and the Stanford converter's jar in a folder. Needs Maven and a JDK.
# Usage: [BEAM_VERSION=X] docker/build-jars.sh FOLDER
set -euo pipefail
mkdir -p "$1"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp "$(dirname "$0")/pom.xml" "$scratch/"
mvn --batch-mode --quiet --strict-checksums --file "$scratch/pom.xml" ${BEAM_VERSION:+"-Dbeam.version=$BEAM_VERSION"} \
  package dependency:copy -Dartifact=edu.stanford.nlp:stanford-corenlp:4.5.10 -DoutputDirectory="$scratch"
mv "$scratch"/*.jar "$1/"
