"""Ids as UTF-8, however the producer typed them."""

import numpy as np
from msgspec import UNSET

from monitor.config.streams import StreamConfig
from monitor.decode.columns import lengths, map_or
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows
from monitor.engine.events import Stream
from monitor.syntax.text import MAX_ID_CHARS, as_text, is_encodable


def read_ids(rows: Rows, config: StreamConfig, stream: Stream) -> list[bytes]:
    """A row whose id is bad gets a fault."""
    column = texts = rows.column("id")
    where = config.place_of(config.id)
    if int in map(type, column[:: len(column) // 8 + 1]):
        texts = [str(raw) if type(raw) is int else raw for raw in column]
    ids = map_or(str.encode, map_or(str.strip, texts, lambda _: ""), lambda _: b"")
    sizes = lengths(ids)
    for row in np.flatnonzero((sizes == 0) | (sizes > MAX_ID_CHARS)).tolist():
        if row not in rows.faults:
            try:
                ids[row] = _id(column[row], where, stream).encode()
            except BadEvent as fault:
                rows.faults.add(row, fault)
    return ids


def _id(raw: object, where: str, stream: Stream) -> str:
    if isinstance(raw, BadEvent):
        raise raw.bare()
    text = as_text(raw)
    if raw is UNSET or raw is None or text == "":
        raise BadEvent(
            "no_id", f"there is no id {where}: send one, or if it is elsewhere set `{stream}.id`"
        )
    if isinstance(raw, float) and abs(raw) >= 2**53:
        raise BadEvent("bad_id", f"the id {quoted(raw)} has lost digits: send it as text")
    if text is None or len(text) > MAX_ID_CHARS or not is_encodable(text):
        raise BadEvent(
            "bad_id",
            f"the id {where} is {quoted(raw)}; it must be text or a number, of at most "
            f"{MAX_ID_CHARS} characters",
        )
    return text
