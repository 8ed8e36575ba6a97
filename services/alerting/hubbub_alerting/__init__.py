"""Turns scores into one alarm for each incident, and keeps a clip of each as evidence."""
