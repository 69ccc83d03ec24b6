"""Reading Kafka: the clients, the thread that watches the broker, and each task's positions."""
