"""`depmask score`"""

import json
from collections.abc import Sequence

from depmask.cli.arguments import parse_settings
from depmask.finetune.score_files import score_files
from depmask.finetune.scoring import format_scores
from depmask.finetune.settings import ScoreSettings


def main(argv: Sequence[str]) -> None:
    settings = parse_settings("score", ScoreSettings, argv)
    scores = score_files(settings)
    print(json.dumps(scores, indent=2) if settings.json else format_scores(scores))
