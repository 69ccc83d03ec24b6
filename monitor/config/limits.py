"""How much a task may hold, and export."""

from msgspec import Struct

from monitor.config.values import Conflict


class Limits(Struct, frozen=True):
    """What protects memory. Past these, events are rejected or folded, and counted."""

    classes: int = 2000
    models: int = 200
    slice_values: int = 1000
    event_bytes: int = 1 << 20

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            if getattr(self, key) < 1:
                raise Conflict(key, "must be at least 1")


class ExportCaps(Struct, frozen=True):
    """What protects Prometheus. The largest are exported, and whatever an alert needs."""

    classes: int = 100
    confusion_classes: int = 20
    models: int = 20
    slice_values: int = 20
    series: int = 50_000
