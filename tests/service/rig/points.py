"""The points at which the launcher can trap a leader, each just after a step."""

COMMIT = ["applied", "produced", "journaled", "committed"]
SNAPSHOT = ["file-written", "manifest-written", "renamed", "pruned", "truncated"]
