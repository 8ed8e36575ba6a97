"""Turns files, microphones and cameras into 16 kHz mono chunks, and says when a microphone is deaf."""
