"""Turns files, frames and Kafka records into batches of events, with one set of checks."""
