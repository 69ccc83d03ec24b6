"""How a Python service reports to the monitor. Try it: python examples/producer.py"""

import atexit
import json
import logging
import os
import time
import uuid

from confluent_kafka import Producer

producer = Producer({"bootstrap.servers": os.environ.get("KAFKA", "localhost:9092")})
atexit.register(producer.flush, 10)


def report(topic, case_id, **fields):
    """It does not wait for Kafka, so an outage there never holds up a request."""
    event = json.dumps({"id": case_id, "timestamp": time.time(), **fields})
    producer.poll(0)  # runs the callbacks of earlier events
    try:
        producer.produce(topic, event, key=str(case_id), on_delivery=log_loss)
    except BufferError as error:
        log_loss(error)


def log_loss(error, _message=None):
    if error:
        logging.warning("An event did not reach the monitor: %s", error)


if __name__ == "__main__":
    for answer, truth in [("cat", "cat"), ("dog", "dog"), ("cat", "dog")]:
        case_id = str(uuid.uuid4())  # such as the request's id
        report("predictions", case_id, prediction=answer, model="pets", model_version="3")
        report("labels", case_id, label=truth)  # later, from wherever the truth turns up
