"""`depmask predict`: a stream of records in, a stream of rows out."""

import logging
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from depmask.errors import UserError
from depmask.finetune.card import read_card
from depmask.finetune.data.examples import BadRecord, describe
from depmask.finetune.data.formats import FORMATS, detect_format
from depmask.finetune.data.source import Source
from depmask.finetune.extractor import Candidate, RelationExtractor, Row
from depmask.finetune.settings import PredictSettings

logger = logging.getLogger(__name__)


class _Document(BaseModel):
    id: str | int | None = None
    text: str


def predict(settings: PredictSettings) -> Iterator[Row]:
    """A bad record gets a row with its `error`. An input of nothing but bad records is a mistake."""
    read_card(Path(settings.model))  # before waiting for stdin
    source = Source(settings.input)
    format = detect_format(source) if settings.format == "auto" else settings.format
    extractor = RelationExtractor.load(
        settings.model,
        precision=settings.precision,
        batch_size=settings.batch_size,
        ner_model=settings.ner_model,
        parser_model=settings.parser_model,
    )
    if format in FORMATS:
        rows = extractor.score((record, {}) for record in FORMATS[format].read(source))
    else:
        logger.info("%s marks no pair, so its named entities are paired up", source.name)
        rows = extractor.relations(_candidates(extractor, source, format), settings.all_pairs)
    count = errors = cropped = 0
    first_error = ""
    for row in rows:
        count, errors, cropped = count + 1, errors + ("error" in row), cropped + ("cropped" in row)
        first_error = first_error or row.get("error", "")
        yield row
    if errors and errors == count:
        raise UserError(first_error + f" (none of the {count} records could be scored)" * (count > 1))
    if errors:
        logger.warning("%d of %d records could not be scored; the first is %s", errors, count, first_error)
    if cropped:
        logger.warning("%d too long for the model, and cut to a window around the pair", cropped)


def _candidates(extractor: RelationExtractor, source: Source, format: str) -> Iterator[Candidate]:
    for number, line in source:
        id, place = str(number), source.place(number)
        if format == "text":
            yield from extractor.candidates(line, id, place)
        elif line.strip():
            try:
                document = _Document.model_validate_json(line)
            except ValidationError as error:
                yield BadRecord(id, place, describe(error)), {}
            else:
                yield from extractor.candidates(document.text, id if document.id is None else str(document.id), place)
