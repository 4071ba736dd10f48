"""Reads logs in every format, and puts their events in order."""
