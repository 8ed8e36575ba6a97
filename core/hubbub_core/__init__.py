"""What every stage shares: audio time, events, settings, logging and the way to Kafka."""
