"""The only transaction."""

from collections.abc import Iterable
from typing import cast

from confluent_kafka import Message

from trustream.kafka.admin import partitions
from trustream.kafka.cluster import DEADLINE, Cluster, Office
from trustream.kafka.errors import Acl, BrokerError, translated
from trustream.kafka.journal import Entry, pieces
from trustream.kafka.reader import Reader
from trustream.kafka.sending import Records, send


class Outbox:
    """Opening one fences all earlier ones of its office, and settles their last transaction."""

    @translated()
    def __init__(self, cluster: Cluster, office: Office, topics: list[str]) -> None:
        self._journal = cluster.journal
        self._producer = cluster.producer({"transactional.id": cluster.office(office)})
        # Left to itself, the client looks for a new topic's brokers only once a second.
        for topic in topics:
            self._producer.list_topics(topic, DEADLINE)
        with translated(Acl("transactional-id", cluster.office(office), "Write")):
            self._producer.init_transactions(DEADLINE)

    @translated()
    def commit(
        self,
        outputs: Iterable[Records] = (),
        entry: Entry | None = None,
        read: Reader | None = None,
    ) -> int:
        """Publish all of this or none of it. Returns the journal's offset after `entry`, if any.

        If this raises, the transaction may have been committed even so. Only a new outbox, and
        then the journal, can tell.
        """
        producer = self._producer
        written: list[Message] = []
        producer.begin_transaction()
        for records in outputs:
            send(producer, records)
        if read:
            group = read.consumer.consumer_group_metadata()
            producer.send_offsets_to_transaction(partitions(read.offsets), group, DEADLINE)
        # A delayed commit request can end the next transaction early. With the journal written
        # last, the worst that this does is to repeat a prediction, and never to lose one.
        if producer.flush(DEADLINE):
            raise BrokerError("Kafka did not acknowledge the records in time")
        for key, value in pieces(entry) if entry else ():
            producer.produce(self._journal, value, key, 0, lambda _, piece: written.append(piece))
        producer.commit_transaction(DEADLINE)
        return cast(int, written[-1].offset()) + 1 if entry else 0

    def close(self) -> None:
        """Drop what is unsent. An open transaction is left for the next outbox to abort."""
        self._producer.purge(blocking=False)
        del self._producer
