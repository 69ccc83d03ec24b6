"""Events written through a Confluent-compatible Schema Registry. `stage.py` is the way in."""
