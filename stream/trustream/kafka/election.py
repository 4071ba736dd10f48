"""Elects one leader for a role: the member to which its group assigns the journal's partition.

This only keeps processes out of each other's way. Two leaders are harmless because the
transactional producer of the later one fences the earlier.
"""

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from trustream.kafka.cluster import Cluster, ElectedRole, process_name
from trustream.kafka.errors import raise_if_permanent, translated


class Election:
    @translated()
    def __init__(self, cluster: Cluster, role: ElectedRole, session_timeout: float) -> None:
        self._won = False
        self._consumer = cluster.consumer(
            {
                "group.id": cluster.group_of(role),
                "client.id": process_name(),  # by which `status` names the leader
                # The newer protocol leaves the session timeout to the broker, which takes 45 s.
                "group.protocol": "classic",
                # A standby that joins or leaves must not disturb the leader.
                "partition.assignment.strategy": "cooperative-sticky",
                "session.timeout.ms": int(session_timeout * 1000),
                "heartbeat.interval.ms": 250,
                "coordinator.query.interval.ms": 2000,  # in case it is frozen, and has moved
                "auto.offset.reset": "latest",
            }
        )
        # A session is also lost when its coordinator dies. Then nobody else can be elected, so a
        # leader goes on until the group has chosen again, or until it is fenced.
        self._consumer.subscribe(
            [cluster.journal], on_assign=self._win, on_revoke=self._lose, on_lost=lambda *_: None
        )

    @translated()
    def is_won(self, wait: float = 0) -> bool:
        """Poll the group, and return whether this process leads.

        A process that has not asked for five minutes is taken for stuck, and replaced.
        """
        notice = self._consumer.poll(wait)
        # The client rejoins by itself after anything that can pass.
        raise_if_permanent(None if notice is None else notice.error())
        return self._won

    def close(self) -> None:
        """Leave the group, so that a standby need not wait for the session to time out."""
        self._consumer.close()

    def _win(self, consumer: Consumer, given: list[TopicPartition]) -> None:
        for partition in given:
            partition.offset = OFFSET_END
        consumer.incremental_assign(given)
        consumer.pause(given)
        self._won = bool(consumer.assignment())

    def _lose(self, _: Consumer, taken: list[TopicPartition]) -> None:
        self._won &= not taken
