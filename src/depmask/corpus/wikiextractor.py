"""WikiExtractor's output, with the damage that can still be seen in it mended or dropped."""

import html
import re
from collections.abc import Iterator

from depmask.corpus.documents import MAX_RECORD_CHARS, Document, Drop, as_paragraphs, content_id, is_sampled
from depmask.corpus.splits import Split
from depmask.corpus.streams import is_unicode, read_lines
from depmask.corpus.wikitext import mend_extracted
from depmask.errors import UserError

_ID = re.compile(r'\sid="([^"]*)"')
_TITLE = re.compile(r'\stitle="(.*)"')  # quotation marks in a title are not escaped


def read_documents(split: Split, sample: float) -> Iterator[Document | Drop]:
    header, start, length = "", 0, 0
    lines: list[str] = []
    for number, line in read_lines(split):
        if line.lstrip().startswith("<doc "):
            if header:
                yield Drop("document", "malformed", f"{split.url}: line {start}: no </doc>", "")
            header, start, length, lines = line, number, 0, []
        elif not header:
            if line.strip():
                yield Drop("document", "malformed", f"{split.url}: line {number}: outside any <doc>", "")
        elif line.strip() == "</doc>":
            yield from _read_element(header, "\n".join(lines), f"{split.url}: line {start}", sample)
            header = ""
        elif length <= MAX_RECORD_CHARS + 1:
            lines.append(line)
            length += len(line) + 1
    if header:
        raise UserError(f"{split.url}: truncated: the <doc> at line {start:,} has no </doc>; extract the file again")


def _read_element(header: str, text: str, place: str, sample: float) -> Iterator[Document | Drop]:
    given_id, title = (match[1] if (match := pattern.search(header)) else "" for pattern in (_ID, _TITLE))
    document_id = given_id or content_id(text)
    if not is_sampled(document_id, sample):
        return
    if len(text) > MAX_RECORD_CHARS:
        yield Drop("document", "too_large", place, "")
    elif not is_unicode(header + text):
        yield Drop("document", "not_utf8", place, "")
    else:
        yield from mend_document(document_id, title, text, place)


def mend_document(document_id: str, title: str, text: str, place: str) -> Iterator[Document | Drop]:
    title, text = html.unescape(title), as_paragraphs(text)
    first_line, _, rest = text.partition("\n")
    prose = mend_extracted(rest if html.unescape(first_line) == title else text)
    yield from (Drop("sentence", reason, place, sentence) for reason, sentence in prose.dropped)
    yield Document(document_id, title, prose.text) if prose.text else Drop("document", "no_prose", place, "")
