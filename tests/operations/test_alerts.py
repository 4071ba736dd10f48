"""Each case changes a healthy service in one way, and names exactly the alerts that then fire."""

import json
import subprocess

from tests.operations.prometheus import FILES, alert_rules, program

MINUTES = 120
ONSET = 60


def steady(value):
    return lambda _: value


def rising(per_second):
    return lambda minute: 60 * minute * per_second


def becomes(before, after):
    return lambda minute: (before if minute < ONSET else after)(minute)


def halts(series):
    return lambda minute: series(min(minute, ONSET))


NOW, GONE, UNKNOWN = rising(1), steady("stale"), steady("NaN")
RECORDS = "trustream_event_latency_seconds_count"
LINKS = 'trustream_events_total{type="trust"}'
BAD = 'trustream_dead_letters_total{reason="bad_json"}'
FULL = 'trustream_dead_letters_total{reason="too_many_users"}'
HELD_BACK = 'trustream_refreshes_total{outcome="held_back"}'
LEADER, READY, LAG = "trustream_leader", "trustream_ready", "trustream_consumer_lag_records"
BLOCKED, AUC = "trustream_blocked_records", "trustream_window_auc"
EVENT, SNAPSHOT, REFRESH = (
    f"trustream_{name}_timestamp_seconds" for name in ("event", "snapshot", "refresh")
)
TRAINING, SILENCE = "trustream_refresh_duration_seconds", "trustream_silence_seconds"
UNSAFE = "trustream_unsafe_topics"
RESTARTS, UNFINISHED = 'trustream_restarts_total{child="server"}', "trustream_unfinished_trainings"
OVERDUE = 'trustream_erasure_overdue_seconds{place="snapshots"}'
UNDELETED = 'trustream_deletion_failures_total{place="journal"}'
FORGET, TOMBSTONE, REFRESH_ERASURE = (
    f"trustream_{name}_timestamp_seconds" for name in ("forget", "tombstone", "refresh_erasure")
)
SNAPSHOT_EVERY, REFRESH_EVERY = (
    f"trustream_{name}_every_seconds" for name in ("snapshot", "refresh")
)

EVERYWHERE = {"up": steady(1), READY: steady(1), SILENCE: steady(0.1)} | dict.fromkeys(
    [SNAPSHOT_EVERY, REFRESH_EVERY], steady(60)
)
EVERYWHERE |= dict.fromkeys([UNSAFE, RESTARTS], steady(0))
ONLY_A_LEADER_KNOWS = {
    LAG: steady(50),
    BLOCKED: steady(0),
    AUC: steady(0.92),
    SNAPSHOT: lambda minute: NOW(minute) - 30,
    REFRESH: NOW,
    TRAINING: steady(20),
    UNFINISHED: steady(0),
    OVERDUE: steady(0),
    TOMBSTONE: NOW,
    REFRESH_ERASURE: lambda minute: NOW(minute) - 50,
}
ONLY_A_LEADER_COUNTS = {
    LEADER: steady(1),
    RECORDS: rising(100),
    LINKS: rising(90),
    BAD: rising(0.1),
    FULL: steady(0),
    HELD_BACK: steady(0),
    EVENT: NOW,
    UNDELETED: steady(0),
    FORGET: steady(0),
}
LEADING = EVERYWHERE | ONLY_A_LEADER_KNOWS | ONLY_A_LEADER_COUNTS
STANDBY = (
    EVERYWHERE
    | dict.fromkeys(ONLY_A_LEADER_KNOWS, UNKNOWN)
    | dict.fromkeys(ONLY_A_LEADER_COUNTS, steady(0))
)


def later(changes, of=LEADING):
    return {name: becomes(of[name], series) for name, series in changes.items()}


DIES = later(dict.fromkeys(LEADING, GONE) | {"up": steady(0)})
IDLE = {name: halts(LEADING[name]) for name in (RECORDS, LINKS, BAD, EVENT)}
RESIGNS = later(STANDBY) | IDLE
TAKES_OVER = later(LEADING, of=STANDBY)
FORGETS = {FORGET: NOW}
NO_REFRESHER = later(dict.fromkeys([TOMBSTONE, REFRESH_ERASURE], UNKNOWN))

# What differs in the leader, what differs in its standby, and the alerts that fire.
CASES = {
    "healthy": ({}, {}, []),
    "a takeover": (RESIGNS, TAKES_OVER, []),
    "a crash, and a takeover": (DIES, TAKES_OVER, ["Down"]),
    "a crash, and no takeover": (DIES, {}, ["Down", "NoLeader"]),
    "everything is down": (DIES, later({"up": steady(0)}, STANDBY), ["Down", "NoLeader"]),
    "a stall": (later({READY: steady(0), SILENCE: steady(90)}), {}, ["NoLeader", "NotReady"]),
    "a leader whose server is down": (later({READY: steady(0)}), {}, ["NotReady"]),
    "a standby that falls behind": ({}, later({READY: steady(0)}, STANDBY), ["NotReady"]),
    "a standby that is briefly behind": ({}, {READY: lambda minute: int(minute % 4 > 1)}, []),
    "a backlog": (later({LAG: steady(50_000)}), {}, ["Lagging"]),
    "a backlog of a few seconds": ({LAG: steady(50_000), RECORDS: rising(20_000)}, {}, []),
    "no input": (IDLE | {SNAPSHOT: halts(NOW)}, {}, ["InputStalled"]),
    "an open transaction": (later({BLOCKED: rising(5)}), {}, ["InputBlocked"]),
    "transactions that end": ({BLOCKED: lambda minute: 100 + minute % 3}, {}, []),
    "a broken producer": (later({BAD: rising(5)}), {}, ["DeadLetters"]),
    "a cap": (later({FULL: rising(0.02)}), {}, ["CapReached"]),
    "snapshots stop": ({SNAPSHOT: halts(NOW)}, {}, ["SnapshotOld"]),
    "no snapshot ever": ({SNAPSHOT: UNKNOWN}, {}, ["SnapshotOld"]),
    "snapshots are rare by choice": ({SNAPSHOT: halts(NOW), SNAPSHOT_EVERY: steady(7200)}, {}, []),
    "an unsafe topic": ({}, later({UNSAFE: steady(2)}, STANDBY), ["UnsafeTopic"]),
    "a topic that is mended at once": ({UNSAFE: lambda minute: int(0 < minute < 4)}, {}, []),
    "refreshes stop": ({REFRESH: halts(NOW)}, {}, ["RefreshOld"]),
    "no refresher leads": (later({REFRESH: UNKNOWN, TRAINING: UNKNOWN}), {}, ["RefreshOld"]),
    "a refresher that has not had to train": ({TRAINING: UNKNOWN}, {}, []),
    "refreshes are rare by choice": ({REFRESH: halts(NOW), REFRESH_EVERY: steady(7200)}, {}, []),
    "refreshes take long": ({REFRESH: halts(NOW), TRAINING: steady(3000)}, {}, []),
    "a worse refresh": (later({HELD_BACK: steady(1)}), {}, ["RefreshHeldBack"]),
    "a restart": (later({RESTARTS: steady(1)}), {}, []),
    "restarts": ({RESTARTS: lambda minute: minute // 10}, {}, ["Restarting"]),
    "a training dies": (later({UNFINISHED: steady(1)}), {}, []),
    "trainings die": (
        {UNFINISHED: lambda minute: "NaN" if minute % 2 else 3},
        {},
        ["TrainingUnfinished"],
    ),
    "forgets": (FORGETS, {}, []),
    "forgets, and a takeover": (RESIGNS | {FORGET: halts(NOW)}, TAKES_OVER | FORGETS, []),
    "an erasure that is a little late": ({OVERDUE: lambda minute: 60 * (minute % 4)}, {}, []),
    "an erasure that is missed, under a leader that keeps restarting": (
        {OVERDUE: lambda minute: "NaN" if minute % 2 else NOW(minute)},
        {},
        ["ErasureOverdue"],
    ),
    "a failed deletion": (later({UNDELETED: steady(1)}), {}, []),
    "deletions fail": (later({UNDELETED: rising(1 / 60)}), {}, ["DeletionFailing"]),
    "a forget, and then no refresher": (
        NO_REFRESHER | {FORGET: lambda minute: NOW(min(minute, 10))},
        {},
        [],
    ),
    "no refresher, and then a forget": (
        NO_REFRESHER | {FORGET: lambda minute: NOW(90) * (minute >= 90)},
        {},
        ["TombstoneOverdue", "RefreshErasureOverdue"],
    ),
    "a hung refresher": (FORGETS | {TOMBSTONE: halts(NOW)}, {}, ["TombstoneOverdue"]),
    "a refresh that is not replaced": (
        FORGETS | {REFRESH_ERASURE: halts(NOW)},
        {},
        ["RefreshErasureOverdue"],
    ),
    "a refresh that is rarely stored by choice": (
        FORGETS | {REFRESH_ERASURE: halts(NOW), SNAPSHOT_EVERY: steady(7200)},
        {},
        [],
    ),
    "quality falls": (later({AUC: steady(0.75)}), {}, ["QualityFalling"]),
    "quality wavers": ({AUC: lambda minute: 0.92 - 0.03 * (minute // 40 % 2)}, {}, []),
    "a new leader has scored few links": (
        RESIGNS,
        TAKES_OVER | later({AUC: steady(0.6), LINKS: rising(0.1)}, STANDBY),
        [],
    ),
}


def input_series(instance, metrics):
    for name, value_at in metrics.items():
        metric, _, labels = name.removesuffix("}").partition("{")
        yield {
            "series": f'{metric}{{job="trustream",instance="{instance}",{labels}}}',
            "values": " ".join(str(value_at(minute)) for minute in range(MINUTES + 1)),
        }


def rule_test(name, leader, standby, alerts):
    ever_fired = (
        f'group by (alertname) (count_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m]))'
    )
    expected = [{"labels": f'{{alertname="Trustream{alert}"}}', "value": 1} for alert in alerts]
    series = [*input_series("a", LEADING | leader), *input_series("b", STANDBY | standby)]
    query = {"expr": ever_fired, "eval_time": f"{MINUTES}m", "exp_samples": expected}
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [query]}


def test_exactly_the_expected_alerts_ever_fire(tmp_path):
    tests = [rule_test(name, *case) for name, case in CASES.items()]
    file = tmp_path / "tests.yml"
    file.write_text(json.dumps({"rule_files": [str(FILES / "alerts.yml")], "tests": tests}))
    command = [program("promtool"), "test", "rules", file]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_says_what_to_do_and_is_in_the_manual():
    fired = {f"Trustream{alert}" for *_, alerts in CASES.values() for alert in alerts}
    assert fired == {rule["alert"] for rule in alert_rules()}
    manual = (FILES.parents[1] / "docs/operations.md").read_text()
    for rule in alert_rules():
        assert rule["annotations"].keys() == {"summary", "action"}
        assert f"`{rule['alert']}`" in manual
