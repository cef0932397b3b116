"""`depmask verify`"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from depmask.cli.arguments import parse_settings
from depmask.errors import UserError
from depmask.settings import REQUIRED, setting


@dataclass(frozen=True, kw_only=True)
class VerifySettings:
    """Exit with status 0 only if a parsed corpus is complete and intact."""

    corpus: str = setting(REQUIRED, "the output folder of `depmask parse`", positional=True)
    deep: bool = setting(False, "also check every tree, tuple and id, which is much slower")


def main(argv: Sequence[str]) -> None:
    settings = parse_settings("verify", VerifySettings, argv)

    from depmask.shards.manifest import read_manifest
    from depmask.shards.verification import find_faults

    manifest = read_manifest(settings.corpus)
    if faults := find_faults(settings.corpus, manifest, settings.deep):
        for fault in faults[:-1]:
            print(fault, file=sys.stderr)
        raise UserError(f"{faults[-1]}; to mend a corpus, delete its faulty files and run its `depmask parse` again")
    print(
        f"{settings.corpus}: complete and intact, {manifest.sentences:,} sentences in {len(manifest.shards):,} shards"
    )
