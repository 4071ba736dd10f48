"""How the Kafka client's errors become ours."""

import pytest
from confluent_kafka import KafkaError, KafkaException

from trustream.kafka.errors import BrokerError, translated


@pytest.mark.parametrize("wrap", [KafkaException, lambda error: error], ids=["wrapped", "bare"])
def test_being_fenced_makes_the_service_start_afresh(wrap):
    with pytest.raises(BrokerError, match="fenced"), translated():
        raise wrap(KafkaError(KafkaError._FENCED, "fenced", fatal=True))
