"""Trains, and who is told of their health."""
