"""Single pairs that arrive together, answered together."""

import asyncio

from msgspec.structs import asdict

from trustream.web.answers import MAX_PAIRS, TrustAnswer, TrustAnswers
from trustream.web.lookups import Lookups


class Pool:
    """The engine takes little longer for many pairs than for one, so a queue clears quickly.

    Nobody waits for company: a pool is the requests of one turn of the event loop.
    """

    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._pairs: list[tuple[str, str]] = []
        self._answering: asyncio.Task[TrustAnswers] | None = None

    async def trust(self, src: str, dst: str) -> TrustAnswer:
        if not self._answering or len(self._pairs) >= MAX_PAIRS:
            self._pairs = []
            self._answering = asyncio.create_task(self._answer(self._pairs))
        place = len(self._pairs)
        self._pairs.append((src, dst))
        answers = await self._answering
        trust = asdict(answers.results[place])
        return TrustAnswer(**trust, as_of=answers.as_of, next_seq=answers.next_seq)

    async def _answer(self, pairs: list[tuple[str, str]]) -> TrustAnswers:
        self._answering = None
        return self._lookups.trust(pairs)
