"""Makes a kafka-python consumer return whole record batches, parsed here.

kafka-python still connects, fetches, checks and decompresses. Only its loop over the records of a
batch is replaced, for three reasons. One header name that is not UTF-8 makes that loop fail the
rest of the batch, good events included, and spin from then on. It takes longer per record than all
the rest of this service. And a batch can stay compressed until there is room for its records. The
hook is not public API, hence the narrow version range in pyproject.toml; the client contract tests
cover it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from kafka.consumer.fetcher import Fetcher
from kafka.errors import UnsupportedCodecError
from kafka.record.util import decode_varint

from monitor.decode.records import Headers, Record
from monitor.errors import MonitorError

Unpacked = tuple[list[Record], int]  # and their size in bytes


class RecordBatch(NamedTuple):
    offset: int  # the last that it covers, with or without a record
    unpack: Callable[[], Unpacked]  # call it once


def read_whole_batches(consumer: Any) -> None:
    """From now on `poll` returns, and `max_records` counts, RecordBatch objects."""
    consumer._fetcher.PartitionRecords = _PartitionBatches


class _PartitionBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, partition: Any, batches: Any, *_: object) -> Iterator[RecordBatch]:
        number, first = partition.partition, self.fetch_offset
        while (batch := batches.next_batch()) is not None:
            unpack: Callable[[], Unpacked] = _nothing
            if batch.magic == 2:
                self.leader_epoch, last = batch.leader_epoch, batch.last_offset
                if self._is_committed(batch, is_intact := batch.validate_crc()):
                    unpack = partial(_records, number, batch, is_intact, first)
            else:  # written before Kafka 0.11
                records = [
                    Record(number, o.offset, o.timestamp or -1, o.key, o.value) for o in batch
                ]
                size = sum(len(r.value) for r in records if isinstance(r.value, bytes))
                last, unpack = records[-1].offset, partial(_from_offset, records, size, first)
            self.bytes_read += batch.size_in_bytes
            self.next_fetch_offset = max(last + 1, first)
            yield RecordBatch(last, unpack)
        self.drain()

    def _is_committed(self, batch: Any, is_intact: bool) -> bool:
        if batch.has_producer_id():
            self._consume_aborted_transactions_up_to(batch.last_offset)
            # Compaction can leave a marker's batch empty.
            if is_intact and batch.records_count and self._contains_abort_marker(batch):
                self.aborted_producer_ids.discard(batch.producer_id)
            elif self._is_batch_aborted(batch):
                return False
        return not batch.is_control_batch


def _nothing() -> Unpacked:
    return [], 0


def _records(partition: int, batch: Any, is_intact: bool, first: int) -> Unpacked:
    try:
        if is_intact:
            return _from_offset(*_parse(partition, batch), first)
    except UnsupportedCodecError as error:
        raise MonitorError(
            f"Cannot decompress a record batch ({error}). Reinstall classifier-monitor with "
            "its dependencies."
        ) from error
    except Exception:  # each codec has errors of its own
        pass
    # Empty values, which the decoder counts as undecodable.
    offsets = range(batch.base_offset, batch.last_offset + 1)[: batch.records_count]
    return _from_offset([Record(partition, offset, -1, None, b"") for offset in offsets], 0, first)


def _from_offset(records: list[Record], size: int, first: int) -> Unpacked:
    if records and records[0].offset < first:
        records = [record for record in records if record.offset >= first]
    return records, size


def _parse(partition: int, batch: Any) -> Unpacked:
    """Read the records of format 2. Numbers are zigzag varints; the short ones are done inline."""
    iter(batch)  # decompresses
    data, at = bytes(batch._buffer), batch._pos
    base_offset, base_time = batch.base_offset, batch.first_timestamp
    append_time = batch.max_timestamp if batch.timestamp_type == batch.LOG_APPEND_TIME else None
    records = []
    for _ in range(batch.records_count):
        while data[at] > 127:  # the record's length, which the fields repeat
            at += 1
        at += 2  # and its unused attributes

        number = data[at]
        at += 1
        if number > 127:
            number &= 127
            shift = 7
            while (byte := data[at]) > 127:
                number |= (byte & 127) << shift
                shift += 7
                at += 1
            number |= byte << shift
            at += 1
        time_ms = append_time or base_time + ((number >> 1) ^ -(number & 1))

        if (number := data[at]) < 128:
            offset = base_offset + (number >> 1)
            at += 1
        elif (byte := data[at + 1]) < 128:
            offset = base_offset + (number - 128 >> 1 | byte << 6)
            at += 2
        else:
            number, at = decode_varint(data, at)
            offset = base_offset + number

        if (number := data[at]) == 1:
            key = None
            at += 1
        elif number < 128:
            key = data[at + 1 : (at := at + 1 + (number >> 1))]
        else:
            key, at = _sized(data, at)

        if (number := data[at]) < 128 and number != 1:
            value: bytes | None = data[at + 1 : (at := at + 1 + (number >> 1))]
        elif number > 127 and (byte := data[at + 1]) < 128:
            value = data[at + 2 : (at := at + 2 + (number - 128 >> 1 | byte << 6))]
        else:
            value, at = _sized(data, at)

        if data[at]:
            headers, at = _headers(data, at)
            records.append(Record(partition, offset, time_ms, key, value, headers))
        else:
            at += 1
            records.append(Record(partition, offset, time_ms, key, value))
    if at != len(data):
        raise ValueError("the records do not fill the batch")
    return records, len(data)


def _sized(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(data, at)
    return (None, at) if size < 0 else (data[at : at + size], at + size)


def _headers(data: bytes, at: int) -> tuple[Headers, int]:
    count, at = decode_varint(data, at)
    headers = []
    for _ in range(count):
        name, at = _sized(data, at)
        value, at = _sized(data, at)
        headers.append(((name or b"").decode(errors="replace"), value))
    return headers, at
