"""Where records come from: Kafka topics or files."""
