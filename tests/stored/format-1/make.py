"""Makes the archives beside this file. Run it in a checkout of commit 0d483fc, with its Python.

replay-PRESET.tar.xz  events.jsonl, and all that `trustream replay` wrote but its report
service.tar.xz        state/      a snapshot and the stored refresh
                      *.records   the journal after that snapshot, and the other topics whole
                      final/      the snapshot that the release wrote after that journal
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import msgspec

HERE = Path(__file__).resolve().parent
START, YEAR_2099 = 1_700_000_000, 4_070_908_800
CAPS = {"caps.users": 70, "caps.labels": 8}


def link(type, src, dst, **more):
    return {"type": type, "src": src, "dst": dst, **more}


def about(type, user, **more):
    return {"type": type, "user": user, **more}


def head(community):
    """It ends with a clock, and two forgets, in 2099."""
    users = msgspec.to_builtins(community.descriptions(labelled=0.6))
    return [
        *(user | {"ts": START} for user in users),
        *community.links(900, follows=0.3).to_dicts(),
        about("user", "安", name="An", labels=["Music"], vector=[0.5, -1], ts=START + 900),
        link("trust", "安", "u1", ts=START + 901, id="first"),
        about("forget", "u3", ts=START + 902),
        link("trust", "u3", "u4", ts=START + 10, id="late"),
        about("forget", "u5", ts=START + 903),
        link("trust", "u5", "u6", ts=START + 904, id="back"),
        about("forget", "u5", ts=START + 905),
        about("forget", "u7", ts=YEAR_2099),
        link("trust", "u1", "u1"),
        link("distrust", "u8", "安", ts=YEAR_2099 + 1, id="ahead"),
        about("forget", "u9", ts=0),
    ]


def tail(community):
    """Each part is sent once the one before it has been applied."""
    now = START + 2000
    kinds = ["follow", "support", "forward", "trust", "distrust", "query", "unfollow", "retract"]
    yield [about("user", f"u{n}", text="long " * 20_000, ts=now) for n in range(20, 40)]
    yield community.links(200, follows=0.3).to_dicts()
    yield [
        *(link(kind, "u10", f"u{11 + n}", ts=now + n, id=kind) for n, kind in enumerate(kinds)),
        link("unfollow", "u10", "u11", ts=now + 8),
        link("retract", "u10", "u14", ts=now + 9),
        about("user", "u10", name="Ten", labels=[], vector=[1, 2], ts=now + 10),
        about("forget", "u40", ts=now + 20),
        about("forget", "u41", ts=YEAR_2099),
        about("forget", "u42"),
        about("forget", "u43", ts="noon"),
    ]
    yield [
        link("trust", "u40", "u1", ts=now + 19, id="barred"),
        about("user", "u40", text="barred", ts=now + 19),
        link("trust", "u41", "u1", ts=now + 30, id="barred until 2099"),
        link("follow", "u1", "u42", ts=now + 30),
        link("trust", "u3", "u1", ts=YEAR_2099, id="back by its date"),
        link("trust", "u5", "u1", id="undated"),
        about("user", "u2", labels=[f"label {n}" for n in range(9)]),
    ]
    yield [link("trust", f"new{n}", "u1", ts=now + 40 + n, id=f"new{n}") for n in range(20)]
    # With the users at their cap, only an event that is barred gets an answer.
    yield [link("trust", user, "u2", ts=now + 70, id=user) for user in ("u7", "u9", "u40", "u41")]
    yield [about("forget", f"new{n}", ts=now + 80) for n in range(8)]
    yield [link("distrust", "u2", "new8", ts=YEAR_2099, id="last")]


def pack(folder):
    with tarfile.open(HERE / f"{folder.name}.tar.xz", "w:xz") as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                entry = tarfile.TarInfo(str(path.relative_to(folder)))
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)


def make_replay(folder, preset):
    import trustream
    from trustream.demo import Community

    log = Path("events.jsonl")
    log.write_text("".join(json.dumps(event) + "\n" for event in head(Community(60))))
    trustream.replay(log, folder, preset=preset, settings=CAPS)
    shutil.move(log, folder)
    (folder / "report.html").unlink()
    pack(folder)


def make_service(folder, address):
    from tests.service.rig.deployment import Deployment
    from tests.service.rig.waiting import wait_until
    from trustream.demo import Community
    from trustream.kafka.cluster import Cluster
    from trustream.kafka.reader import Reader
    from trustream.kafka.topics import ensure_topics

    def send(events):
        keys = [event.get("src", event.get("user")) for event in events]
        service.send_raw([json.dumps(event).encode() for event in events], keys)

    def dump(name, starts=None):
        topic, records = getattr(service.cluster, name), []
        ends = service.admin.ends([topic])
        for partition, end in enumerate(ends[topic]):
            offsets = ends[topic].copy()
            offsets[partition] = starts or 0
            reader = Reader(service.cluster, {topic: offsets})
            while reader.offsets[topic][partition] < end:
                read = reader.read()
                records += [(partition, *each) for each in zip(read.keys, read.values, strict=True)]
            reader.close()
        (folder / f"{name}.records").write_bytes(msgspec.msgpack.encode(records))
        return records

    def copy_newest(name, to):
        newest = max(service.state.glob(f"{name}-*"))
        shutil.copytree(newest, folder / to / newest.name)

    with Deployment(address, folder.parent / "deployment", partitions=0) as service:
        service.cluster = Cluster(address, "stored")
        service.admin = type(service.admin)(service.cluster)
        ensure_topics(service.admin, 2)
        service.options = [f"--set={key}={value}" for key, value in CAPS.items()]
        service.options.append("--set=profiles.embedding_size=4")  # most of an archive's size
        community = Community(60)
        events = head(community)
        first = service.start("--refresh-every=1", role="all")
        for part in events[:-11], *([event] for event in events[-11:]):
            send(part)
            service.settle()
        wait_until(
            lambda: sum(map(bool, service.profiles().values())) == 57 and service.profiles()["安"],
            "the profiles",
        )
        first.stop()
        copy_newest("snapshot", "state")
        copy_newest("refresh", "state")
        number, parts = service.snapshots.numbers()[0], tail(community)

        send(next(parts))
        second = service.start()
        for part in parts:
            service.settle()
            send(part)
        service.settle()
        second.stop()
        copy_newest("snapshot", "final")
        assert any(key.startswith(b"2/") for _, key, _ in dump("journal", number))
        for name in ("events", "predictions", "dead_letters", "profiles"):
            dump(name)
    pack(folder)


def main():
    sys.path.insert(0, str(Path.cwd()))
    from tests.service.rig.broker import Broker

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        with Broker(Path(scratch, "kafka")) as broker:
            make_service(Path(scratch, "service"), broker.address)
        for preset in ("default", "paper"):
            make_replay(Path(scratch, f"replay-{preset}"), preset)


if __name__ == "__main__":
    main()
