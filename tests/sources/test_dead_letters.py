"""Dead letters, where no broker is needed."""

import pytest

from monitor.config.load import parse_config
from monitor.config.schema import KafkaConfig
from monitor.core.events import Rejection
from monitor.decode.records import Record
from monitor.errors import UsageError
from monitor.sources.kafka.dead_letters.letters import Letter, letters_for
from monitor.sources.kafka.dead_letters.outbox import BUFFER_BYTES, Outbox


@pytest.mark.parametrize("topic", ["predictions", "feedback"])
def test_the_topic_cannot_be_any_task_s_input(topic):
    tasks = "tasks: {a: {}, b: {labels: {topic: feedback}}}"
    with pytest.raises(UsageError, match=r"dead_letters\.topic is read by a task"):
        parse_config(f"dead_letters: {{topic: {topic}}}\n{tasks}")


def test_a_record_gets_one_letter_however_many_of_its_events_were_rejected():
    records = [Record(partition, 7, 0, None, b"%d" % partition) for partition in (0, 1)]
    rejections = [Rejection("no_id", "", 1, 7), Rejection("bad_class", "", 1, 7)]
    (letter,) = letters_for("t", "labels", "in", records, rejections)
    assert (letter.value, dict(letter.headers)["monitor.reason"]) == (b"1", b"no_id")


def test_a_full_buffer_drops_and_counts_instead_of_waiting(caplog):
    outbox = Outbox(KafkaConfig(), "dead", ["t"])  # never started, so nothing leaves it
    outbox.add([Letter("t", None, bytes(BUFFER_BYTES // 10), [])] * 25)
    assert outbox.counts()["t"] == {"written": 0, "buffer_full": 16, "no_topic": 0, "failed": 0}
    assert len(caplog.records) == 1
