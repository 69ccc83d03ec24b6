"""How names, times and paths are written. The config and the events share these rules."""
