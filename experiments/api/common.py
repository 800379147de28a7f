"""What the API's routers share: who is asking, bodies that are specs, pages and errors."""

from typing import Any

from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Schema
from ninja.errors import AuthenticationError
from ninja.pagination import LimitOffsetPagination
from ninja.security import HttpBearer, SessionAuth

import engine
from engine.files import read_data
from engine.spec.parsing import Model
from engine.spec.values import Spec
from experiments.models import ApiToken
from experiments.models.authored import Authored

SCHEMA_REFERENCE = "#/components/schemas/Spec{model}"


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := ApiToken.user_of(token):
            request.user = user
        return user


class Session(SessionAuth):
    """For the browser. A request with a bad token, or with no session, gets 401 and not a complaint about CSRF."""

    def __call__(self, request: HttpRequest) -> Any:
        if "Authorization" in request.headers or not request.user.is_authenticated:
            return None
        return super().__call__(request)


def authenticate_again(request: HttpRequest) -> User:
    """The user as they are now, for a request that has waited. Its token or session may have ended meanwhile."""
    if "Authorization" in request.headers:
        user = Token()(request)
    else:
        request.session = type(request.session)(request.session.session_key)
        user = get_user(request)
    if not isinstance(user, User):
        raise AuthenticationError
    return user


class Pages(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=1000)
        offset: int = Field(0, ge=0, le=10**9)

    def paginate_queryset(self, queryset: QuerySet[Any], pagination: Any, request: HttpRequest, **_: Any) -> Any:
        return {"items": queryset[pagination.offset : pagination.offset + pagination.limit], "count": queryset.count()}


class AuthoredOut(Schema):
    author: str | None = Field(description="Null if the user has been deleted.")

    @staticmethod
    def resolve_author(row: Authored) -> str | None:
        return row.author.username if row.author else None


class Refusal(Schema):
    detail: str


class BadField(Schema):
    field: str = Field(description='The key\'s path, such as "policies.0.retry.base". Empty for the body as a whole.')
    message: str


class BadInput(Schema):
    detail: list[BadField]


def parse_body(request: HttpRequest, model: type[Model]) -> Model:
    """Read the body as the command line reads a file, so that both accept and say the same."""
    return engine.parse(model, read_data(request.body))


def takes(model: type[Spec], example: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI for an operation that calls `parse_body`."""
    schema = {"schema": {"$ref": SCHEMA_REFERENCE.format(model=model.__name__)}, "example": example}
    content = {"application/json": schema, "application/toml": {"schema": {"type": "string"}}}
    return {"requestBody": {"required": True, "content": content}}
