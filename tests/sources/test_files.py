"""A file gives the same events and line numbers wherever its blocks and batches end."""

import pytest

from monitor.engine.batch import Batch
from monitor.errors import UsageError
from monitor.sources.files import source
from tests.support.decoded import events, file_batches
from tests.support.task import task_config

TABLE = """Export
id,prediction,note
1,a,x

2,b,"one
two
three"
Total,c,
id,prediction,note
3,a
 4.0 ,"b",
Total,,9

"""


@pytest.fixture(params=[1, 9, 30, source.BLOCK_CHARS])
def read(request, monkeypatch, tmp_path):
    monkeypatch.setattr(source, "BLOCK_CHARS", request.param)

    def read(content, max_rows=100, **settings):
        (tmp_path / "file").write_text(content)
        batches = file_batches(tmp_path / "file", task_config(**settings), max_rows)
        assert max(batch.rows_read for batch in batches) <= max_rows
        return Batch.joined(batches)

    return read


@pytest.mark.parametrize("max_rows", [1, 2, 100])
def test_a_tables_rows_keep_their_lines(read, max_rows):
    batch = read(TABLE, max_rows)
    assert [(event.offset, event.id, event.class_) for event in events(batch)] == [
        (3, "1", "a"),
        (5, "2", "b"),
        (8, "Total", "c"),
        (11, "4", "b"),
    ]
    ragged, totals = batch.rejections
    assert (ragged.offset, totals.offset) == (10, 12)
    assert "this row has 2" in ragged.detail and "totals" in totals.detail


def test_json_lines_keep_their_lines(read):
    event = '{"id": 1, "prediction": "a"}'
    batch = read(f"{event}\n\n```\n{event},\n{{\n{event}", max_rows=2)
    assert (batch.offsets.tolist(), [r.offset for r in batch.rejections]) == ([1, 4, 6], [5])


def test_an_open_quote_is_named_by_its_line(read):
    with pytest.raises(UsageError, match="line 4: a quote in this row is not closed"):
        read('id,prediction\n1,a\n2,b\n3,"c\n4,d\n')


def test_a_line_that_is_too_long_is_named(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_CHARS", 1 << 20)
    with pytest.raises(UsageError, match="line 202: it has over 1,048,576 characters"):
        read("id,prediction\n" + "1,a\n" * 200 + "x" * (1 << 20) + "\n")


def test_scores_by_class_count_between_rows_that_do_not_fit(read):
    batch = read("id,prediction,scores.a,scores.b\n1\n2,a,0.75,0.25\n3,a,1,\n4,a,,\n5\n")
    assert [event.probabilities for event in events(batch)] == [
        {"a": 0.75, "b": 0.25},
        {"a": 1},
        {},
    ]


def test_a_format_rejects_each_row_of_a_table_with_the_remedy(read):
    batch = read("id,prediction\n1,a\n2,b\n", predictions={"format": "oip"})
    assert [(r.reason, r.offset) for r in batch.rejections] == [("undecodable", n) for n in (2, 3)]
    assert "remove it to read a table" in batch.rejections[0].detail
