"""Scores what the gate let through: emotions in speech, and classes of sound."""
