"""Everything that talks to Kafka. No other package imports its client."""
