from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied, RequestDataTooBig, SuspiciousOperation
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.http.multipartparser import MultiPartParserError
from django.urls import URLPattern, path, re_path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError
from pydantic.json_schema import models_json_schema

import engine
from experiments.api import experiments, library, sandboxes, schedules, sharing, traces
from experiments.api.common import SCHEMA_REFERENCE, Session, Token
from experiments.sandbox.transactions import ConflictError

View = Callable[..., Any]
BODIES = (
    engine.Experiment,
    experiments.ExperimentChanges,
    library.ScenarioIn,
    library.PolicyIn,
    schedules.ScheduleIn,
    *sandboxes.BODIES,
)


class Api(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        schema = super().get_openapi_schema(**options)
        specs = models_json_schema([(model, "validation") for model in BODIES], ref_template=SCHEMA_REFERENCE)[1]
        schema["components"]["schemas"] |= {f"Spec{name}": spec for name, spec in specs["$defs"].items()}
        return schema


api = Api(
    title="QueueLab",
    version="1",
    description="Compare queue policies. Get a token from `queuelab token` or from [API tokens](/tokens/). "
    "[Back to the site](/).",
    urls_namespace="api",
    auth=[Token(), Session()],
)
api.add_router("/experiments", experiments.router)
api.add_router("/experiments", sharing.router)
api.add_router("/scenarios", library.scenarios)
api.add_router("/policies", library.policies)
api.add_router("/traces", traces.router)
api.add_router("/schedules", schedules.router)
api.add_router("/sandboxes", sandboxes.router)


def _refuse(request: HttpRequest, status: int, detail: Any) -> HttpResponse:
    return api.create_response(request, {"detail": detail}, status=status)


@api.exception_handler(engine.SpecError)
def _bad_spec(request: HttpRequest, error: engine.SpecError) -> HttpResponse:
    return _refuse(request, 422, [{"field": each.field, "message": each.message} for each in error.problems])


@api.exception_handler(ValidationError)
def _bad_parameter(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return _refuse(request, 422, [{"field": str(each["loc"][-1]), "message": each["msg"]} for each in error.errors])


@api.exception_handler(AuthenticationError)
def _not_signed_in(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    response = _refuse(request, 401, 'Send a valid token, as "Authorization: Bearer TOKEN".')
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(PermissionDenied)
def _not_allowed(request: HttpRequest, error: PermissionDenied) -> HttpResponse:
    return _refuse(request, 403, str(error))


@api.exception_handler(ConflictError)
def _not_now(request: HttpRequest, error: ConflictError) -> HttpResponse:
    return _refuse(request, 409, str(error))


@api.exception_handler(RequestDataTooBig)
def _too_big(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return _refuse(request, 413, f"The body is over the limit of {settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 10**6} MB.")


@api.exception_handler(SuspiciousOperation)
@api.exception_handler(MultiPartParserError)
def _unreadable(request: HttpRequest, error: Exception) -> HttpResponse:
    return _refuse(request, 400, f"The request cannot be read: {error}")


@login_not_required
@csrf_exempt
def _no_such_path(request: HttpRequest) -> HttpResponse:
    return _refuse(request, 404, "There is no such path in the API. /api/docs lists them.")


def _with_token_or_session(view: View) -> View:
    @require_safe
    def checked(request: HttpRequest) -> Any:
        return (
            view(request) if Token()(request) or Session()(request) else _not_signed_in(request, AuthenticationError())
        )

    return checked


def _for_programs(view: View) -> View:
    """The view checks for a token or a session itself. Django Ninja would refuse a wrong method in plain text."""

    @login_not_required
    @csrf_exempt
    def answer(request: HttpRequest, **arguments: Any) -> Any:
        response = view(request, **arguments)
        if isinstance(response, HttpResponseNotAllowed):
            allowed = ", ".join(sorted(response["Allow"].split(", ")))
            response = _refuse(request, 405, f"This path does not take {request.method}. It takes {allowed}.")
            response["Allow"] = allowed
        return response

    return answer


_patterns, _app_name, _namespace = api.urls
for _pattern in _patterns:
    assert isinstance(_pattern, URLPattern)
    match _pattern.name:
        case "openapi-view":
            pass  # A page, with the site's usual sign-in.
        case "openapi-json":
            _pattern.callback = _for_programs(_with_token_or_session(_pattern.callback))
        case "api-root":
            _pattern.callback = _no_such_path
        case _:
            _pattern.callback = _for_programs(_pattern.callback)

urlpatterns = [path("", (_patterns, _app_name, _namespace)), re_path("", _no_such_path, name="api-not-found")]
