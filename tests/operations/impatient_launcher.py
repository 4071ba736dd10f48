"""The launcher, in which a training is given two seconds while the trap `impatient` is armed."""

if __name__ in ("__main__", "__mp_main__"):  # and not when pytest looks for doctests
    from tests.service.rig.launcher import TRAPS, main, wrap
    from trustream.service.refresher.trainings import Trainings

    @wrap(Trainings, "begin")
    def _(begin, trainings, view):
        begin(trainings, view)
        if (TRAPS / "impatient").exists():
            trainings._limit = 2


if __name__ == "__main__":
    main()
