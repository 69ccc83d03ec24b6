"""Live classification scores from Kafka events.

The public interface is the `monitor` command, its config and its metrics. Of this package only
`__version__` is public.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
