"""The Kafka service: a learner, a refresher and a server, which share only Kafka and a folder."""
