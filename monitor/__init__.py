"""Live classification scores from Kafka events.

The public interface is the `monitor` command, its config and its metrics, and the names in
`__all__`. Of those, `evaluate` is the one function.
"""

from typing import TYPE_CHECKING

from monitor.errors import MonitorError, UsageError

__version__ = "0.1.0"
__all__ = ["MonitorError", "Report", "UsageError", "__version__", "evaluate"]

if TYPE_CHECKING:
    from monitor.library import Report, evaluate
else:

    def __getattr__(name: str) -> object:
        """Loads the rest on first use, so that `import monitor` is quick."""
        if name not in __all__:
            raise AttributeError(f"module 'monitor' has no attribute {name!r}")
        from monitor import library

        return getattr(library, name)

    def __dir__() -> list[str]:
        return __all__
