"""Tracks each microphone's noise, removes it, and drops what is not worth scoring."""
