"""What the feeder sends to the service."""

from msgspec import Struct

from monitor.core.events import Batch, Label, Prediction
from monitor.sources.kafka.reader import Place


class Delivery(Struct, tag=True):
    task: str
    predictions: Batch[Prediction]
    labels: Batch[Label]
    place: Place  # true once these events are counted


class BrokerNews(Struct, tag=True):
    has_answered: bool = False  # ever, since the start
    is_out: bool = False  # the last request failed
    missing: dict[str, str | None] = {}  # topics that do not exist, each with the nearest that does
    denial: str | None = None  # why it is out, if TLS or the login is what fails


class Failure(Struct, tag=True):
    message: str
    exit_status: int


Message = Delivery | BrokerNews | Failure
