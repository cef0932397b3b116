"""`depmask parse`"""

import dataclasses
from collections.abc import Sequence

from depmask.cli.arguments import parse_settings
from depmask.pipelines.settings import ParseSettings
from depmask.settings import flag


def main(argv: Sequence[str]) -> None:
    beam_flags: list[str] = []
    if _has_foreign_flags(argv):
        from depmask.pipelines.beam_options import separate_beam_flags

        beam_flags, argv = separate_beam_flags(argv)
    settings = parse_settings("parse", ParseSettings, argv)

    from depmask.pipelines.launch import run_parse

    manifest = run_parse(settings, beam_flags)
    if manifest:
        dropped = sum(manifest.drop_counts.values())
        print(
            f"{settings.output}: {manifest.sentences:,} sentences from {manifest.documents:,} documents in "
            f"{len(manifest.shards):,} shards; {dropped:,} sentences dropped"
        )
    elif settings.extract_only:
        print("The text is extracted; run the same command without --extract-only to parse it.")
    else:
        print(f"{settings.output}: submitted; the corpus is whole once `depmask verify` passes.")


def _has_foreign_flags(argv: Sequence[str]) -> bool:
    """Only then is Beam, which is slow to import, asked whether they are its own."""
    own = {flag(field.name) for field in dataclasses.fields(ParseSettings)} | {"--config", "--help"}
    return any(argument.startswith("--") and argument.partition("=")[0] not in own for argument in argv)
