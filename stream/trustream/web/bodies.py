"""Bodies as clients really send them: read exactly, or refused with the cause."""

import json
from typing import Any

import msgspec
from litestar import Request
from litestar.exceptions.http_exceptions import RequestEntityTooLarge

from trustream.codec.checks import MAX_RECORD_BYTES
from trustream.codec.json_events import parse
from trustream.codec.pairs import pair_ids
from trustream.errors import UsageError
from trustream.web.answers import MAX_PAIRS, Pair, PairList, Pairs, RefusalError

MAX_BODY_BYTES = MAX_RECORD_BYTES
DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Pairs | PairList)
EXPECTED = f'Send {{"pairs": [{{"src": "ann", "dst": "bob"}}]}}, with at most {MAX_PAIRS} pairs.'


class PairsRequest(Request[Any, Any, Any]):
    """Whatever its content type says, a body is JSON in one of the encodings that JSON can have."""

    async def json(self) -> Pairs:
        body = await self.body()
        try:
            body = body.decode(json.detect_encoding(body)).encode()
        except UnicodeError:
            raise RefusalError(400, "bad_encoding", "the body is not plain UTF-8 text") from None
        decoded, broken = parse(DECODER, [body])
        for reason, detail in broken.values():
            raise RefusalError(400, reason, f"{detail}. {EXPECTED}")
        return decoded[0] if isinstance(decoded[0], Pairs) else Pairs(decoded[0])

    async def body(self) -> bytes:
        try:
            body = await super().body()
        except RequestEntityTooLarge:
            detail = f"the body is longer than {MAX_BODY_BYTES} bytes"
            raise RefusalError(413, "too_large", detail) from None
        if not body:
            raise RefusalError(400, "bad_json", f"the body is empty. {EXPECTED}")
        return body


def checked_pairs(body: Pairs) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    try:
        for pair in body.pairs:
            pairs.append(
                pair_ids(pair.src, pair.dst) if isinstance(pair, Pair) else pair_ids(*pair)
            )
    except UsageError as error:
        raise UsageError(f"pairs[{len(pairs)}]: {error}") from None
    return pairs
