"""What the feeder and the service send to each other."""

from msgspec import Struct

from monitor.core.batch import Batch
from monitor.core.events import Rejection
from monitor.sources.kafka.reader import Place
from monitor.sources.kafka.watcher import Watcher


class Delivery(Struct, tag=True):
    task: str
    predictions: Batch
    labels: Batch
    place: Place  # true once these events are counted


class BrokerNews(Struct, tag=True):
    has_answered: bool = False  # ever, since the start
    is_out: bool = False  # the last request failed
    missing: dict[str, str | None] = {}  # topics that do not exist, each with the nearest that does
    denial: str | None = None  # why it is out, if TLS or the login is what fails
    pauses: dict[str, str] = {}  # tasks that wait for the schema registry, each with the cause
    dead_letters: dict[str, dict[str, int]] = {}  # by task, then outcome

    @classmethod
    def of(cls, watcher: Watcher) -> "BrokerNews":
        probe = watcher.probe
        return cls(
            bool(probe), bool(watcher.outage), probe.missing if probe else {}, watcher.denial
        )

    @property
    def is_up(self) -> bool:
        return self.has_answered and not self.is_out


class Failure(Struct, tag=True):
    message: str
    exit_status: int


Message = Delivery | BrokerNews | Failure


class Receipt(Struct):
    """The service has stored a task's oldest delivery. Sent only if there are dead letters."""

    task: str
    predictions: list[Rejection]
    labels: list[Rejection]
