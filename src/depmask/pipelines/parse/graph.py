"""The parse job's Beam graph."""

from collections.abc import Sequence
from functools import partial

import apache_beam as beam

from depmask.corpus.inputs import Split
from depmask.pipelines import steps
from depmask.pipelines.parse.finishing import finish_corpus
from depmask.pipelines.parse.parsing import parse_unit
from depmask.pipelines.parse.spec import ParseSpec
from depmask.pipelines.planning import Unit
from depmask.pipelines.receipts import Receipt
from depmask.pipelines.runners.scratch import Scratch


def build_graph(
    pipeline: beam.Pipeline, spec: ParseSpec, splits: Sequence[Split], scratch: Scratch | None = None
) -> None:
    extracted = steps.extract_text(pipeline, spec, splits, scratch)
    if not spec.extract_only:
        parsed = steps.make_shards(extracted, spec, "Parse", partial(_parse, spec), scratch)
        steps.last_step(parsed, "WriteManifest", partial(finish_corpus, spec), scratch)


def _parse(spec: ParseSpec, unit: Unit) -> Receipt:
    receipt = parse_unit(spec, unit)
    if receipt.shard:
        steps.count("sentences", receipt.shard.rows)
        steps.count("words", receipt.shard.words)
    return receipt
