"""What each command does: these modules join sources, the core, the store and an output."""
