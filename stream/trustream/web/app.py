"""The routes of the look-ups, their errors, and their OpenAPI description.

A new look-up is a handler in `application`, listed in its `routes`. Its metrics and the check of
its query follow from the description.
"""

import asyncio
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from litestar import Litestar, Request, Response, get, post
from litestar.exceptions import HTTPException, ValidationException
from litestar.exceptions.http_exceptions import RequestEntityTooLarge
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.spec import Components, SecurityScheme
from litestar.params import JSONBody, QueryParameter

from trustream.errors import UsageError
from trustream.ingest.checks import MAX_RECORD_BYTES
from trustream.ingest.ids import pair_ids, user_id
from trustream.ingest.json_events import parse
from trustream.lookups import answers
from trustream.lookups.answers import MAX_PAIRS, Pair, PairList, Pairs, Problem, RefusalError
from trustream.lookups.served import Lookups
from trustream.lookups.suggestions import DEFAULT_LIMIT, MAX_LIMIT
from trustream_core.graph.kinds import MAX_ID_BYTES

READY_PATH = "/readyz"
MAX_BODY_BYTES = MAX_RECORD_BYTES
DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Pairs | PairList)
EXPECTED = f'Send {{"pairs": [{{"src": "ann", "dst": "bob"}}]}}, with at most {MAX_PAIRS} pairs.'
MAX_WAITING = 64
"""Suggestions that may wait. They are made one at a time, to leave a core to everything else."""
STATUS_DESCRIPTIONS = {
    400: "The request cannot be read",
    401: "The bearer token is missing or wrong",
    404: "The user has no profile",
    413: "The body is too large",
    503: "The server is starting or busy",
}

QueryId = Annotated[
    str, QueryParameter(min_length=1, description=f"A user id of at most {MAX_ID_BYTES} bytes.")
]
Limit = Annotated[int, QueryParameter(ge=1, le=MAX_LIMIT)]

logger = logging.getLogger(__name__)


def application(lookups: Lookups, needs_token: bool) -> tuple[Litestar, dict[str, Any]]:
    """Return the ASGI application, and the OpenAPI description of its look-ups."""
    suggester, waiting = ThreadPoolExecutor(1, "suggest"), asyncio.Semaphore(MAX_WAITING)

    @get("/v1/trust", **_described("trust"))
    async def trust(src: QueryId, dst: QueryId) -> answers.TrustAnswer:
        """Will src trust dst? An unknown user gets the prior, with src_seen or dst_seen 0."""
        return lookups.trust(*pair_ids(src, dst))

    @post("/v1/trust", status_code=200, request_class=PairsRequest, **_described("trust_many", 413))
    async def trust_many(data: JSONBody[Pairs]) -> answers.TrustAnswers:
        """The same for many pairs, in their order, and all from one state."""
        return lookups.trust_many(checked_pairs(data))

    @get("/v1/profile", **_described("profile", 404))
    async def profile(user: QueryId) -> answers.ProfileAnswer:
        """The user's interests, as last published."""
        return lookups.profile(user_id(user))

    @get("/v1/suggestions", **_described("suggestions"))
    async def suggestions(user: QueryId, limit: Limit = DEFAULT_LIMIT) -> answers.Suggestions:
        """People whom the user may trust, best first."""
        if waiting.locked():
            raise RefusalError(503, "busy", f"{MAX_WAITING} suggestions are waiting already")
        async with waiting:
            work = suggester.submit(lookups.suggestions, user_id(user), limit)
            return await asyncio.wrap_future(work)

    @get(READY_PATH)
    async def ready() -> str:
        if cause := lookups.why_unready():
            raise RefusalError(503, "not_ready", cause)
        return "ok\n"

    routes = [trust, trust_many, profile, suggestions]
    spec = _openapi(routes, needs_token)

    @get("/openapi.json")
    async def description() -> dict[str, Any]:
        return spec

    app = Litestar(
        [*routes, ready, description],
        exception_handlers={Exception: _problem_response},
        request_max_body_size=MAX_BODY_BYTES,
        logging_config=None,
        openapi_config=None,  # its pages load scripts from elsewhere
    )
    return app, spec


class PairsRequest(Request[Any, Any, Any]):
    """Reads the body as JSON in UTF-8, UTF-16 or UTF-32, whatever its content type says."""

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


def _openapi(routes: list[HTTPRouteHandler], needs_token: bool) -> dict[str, Any]:
    config = OpenAPIConfig(
        "trustream",
        version("trustream"),
        use_handler_docstrings=True,
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}] if needs_token else None,
    )
    spec = Litestar(routes, logging_config=None, openapi_config=config).openapi_schema.to_schema()
    # Litestar's own description of the body leaves out that a pair has two ids.
    _, body = msgspec.json.schema_components([Pairs], ref_template="#/components/schemas/{name}")
    spec["components"]["schemas"] |= body
    return spec


def _problem_response(_: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    refusal = _refusal(error)
    headers = getattr(error, "headers", None)
    return Response(refusal.problem, status_code=refusal.status, headers=headers)


def _refusal(error: Exception) -> RefusalError:
    match error:
        case RefusalError():
            return error
        case UsageError():
            return RefusalError(400, "bad_field", str(error))
        case ValidationException(extra=[*faults]) if faults:
            detail = "; ".join(f"{fault['key']}: {fault['message']}" for fault in faults)
            return RefusalError(400, "bad_field", detail)
        case ValidationException():
            return RefusalError(400, "missing_field", error.detail)
        case HTTPException(status_code=404):
            return RefusalError(404, "not_found", "no such path: /openapi.json lists them")
        case HTTPException(status_code=405):
            return RefusalError(405, "bad_method", "this path does not take this method")
        case HTTPException():  # such as a client that hung up
            return RefusalError(400, "bad_request", error.detail)
    logger.error("A look-up failed.", exc_info=error)
    return RefusalError(500, "internal", "the look-up failed, and the server's log says why")


def _described(name: str, *statuses: int) -> dict[str, Any]:
    """Return a route's options: its name in OpenAPI and the metrics, and its further errors."""
    responses = {
        status: ResponseSpec(
            Problem, description=STATUS_DESCRIPTIONS[status], generate_examples=False
        )
        for status in sorted([400, 401, 503, *statuses])
    }
    return {"operation_id": name, "responses": responses}
