"""The way between the services: topics, messages, and delivery at least once."""
