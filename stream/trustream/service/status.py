"""How a service is doing, as Kafka and its state folder tell it."""

import time
from typing import Any

from trustream.kafka.access import access_of, require
from trustream.kafka.admin import Admin, distance
from trustream.kafka.cluster import Cluster
from trustream.service.offsets import input_ends
from trustream.service.plan import shelf_of
from trustream.settings import Settings


def status_of(settings: Settings) -> dict[str, Any]:
    cluster, config = Cluster.of(settings), settings.service
    admin = Admin(cluster)
    require(admin, access_of(cluster, "status"))
    learners, (ends, blocked) = admin.members("learner"), input_ends(admin)
    found: dict[str, Any] = {
        "leader": learners.leader,
        "standbys": learners.standbys,
        "refresher": admin.members("refresher").leader,
        "lag": distance(admin.input_offsets(), ends),
        "blocked": blocked,
    }
    if config.state:
        snapshot = shelf_of(config, "snapshot").newest_label()
        refresh = shelf_of(config, "refresh").newest_label()
        found |= {
            "snapshot_age_seconds": snapshot and round(time.time() - snapshot.time, 1),
            "snapshot_events": snapshot and snapshot.facts["counts"]["events"],
            "refresh": refresh and refresh.facts["number"],
            "refresh_age_seconds": refresh and round(time.time() - refresh.time, 1),
            "refresh_f1": refresh and refresh.facts["f1"],
        }
    return found
