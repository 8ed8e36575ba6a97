"""What every stage shares: audio time, events, settings and logging."""
