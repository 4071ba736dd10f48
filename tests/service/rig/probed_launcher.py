"""The launcher, with traps in a follower's catching up, and probes whose clock can run fast."""

from tests.service.rig.launcher import TRAPS, main, reach, wrap
from trustream.service.health import Health
from trustream.service.replica import Replica


@wrap(Health, "silence")
def _(silence, health):
    return silence(health) * (100 if (TRAPS / "fast-clock").exists() else 1)


@wrap(Replica, "_load")
def _(load, *arguments):
    found = load(*arguments)
    reach("loaded")
    return found


@wrap(Replica, "_apply_steps")
def _(replay, *arguments):
    reach("replaying")
    replay(*arguments)


if __name__ == "__main__":
    main()
