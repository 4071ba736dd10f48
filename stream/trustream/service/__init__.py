"""The Kafka service: a learner, a server and a refresher, which share only Kafka and a folder."""
