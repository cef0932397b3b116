"""`depmask probe`"""

import dataclasses
import json
from collections.abc import Sequence

from depmask.cli.arguments import parse_settings
from depmask.pretrain.settings import ProbeSettings


def main(argv: Sequence[str]) -> None:
    settings = parse_settings("probe", ProbeSettings, argv)
    from depmask.pretrain.probe import probe

    scores = probe(settings)
    if settings.json:
        print(json.dumps(dataclasses.asdict(scores)))
        return
    print(f"UAS {scores.uas:.2f}  LAS {scores.las:.2f}  on {scores.words:,} words in {scores.sentences:,} sentences")
    if scores.too_long:
        print(f"{scores.too_long:,} sentences are too long for the encoder and count as wrong")
