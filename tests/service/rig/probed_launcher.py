"""The launcher, with traps in a follower's catching up, and a pulse whose clock can run fast."""

from tests.service.rig.launcher import TRAPS, main, reach, wrap
from trustream.service.pulse import Pulse
from trustream.service.replica import Replica


@wrap(Pulse, "silence")
def _(silence, pulse):
    return silence(pulse) * (100 if (TRAPS / "fast-clock").exists() else 1)


@wrap(Replica, "_load")
def _(load, *arguments):
    found = load(*arguments)
    reach("loaded")
    return found


@wrap(Replica, "_replay")
def _(replay, *arguments):
    reach("replaying")
    replay(*arguments)


if __name__ == "__main__":
    main()
