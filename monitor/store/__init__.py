"""Where the core's state lives: RocksDB, and the catalog that says whose state it is."""
