from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt

from apps.api import problems
from apps.api.application import api


def livez(request: HttpRequest) -> HttpResponse:
    """The process answers. It touches nothing, which also makes it the benchmarks' empty view."""
    return JsonResponse({"status": "ok"})


def healthz(request: HttpRequest) -> HttpResponse:
    try:
        connection.ensure_connection()
    except Exception as error:
        return problems.handle(request, error)
    return livez(request)


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return problems.reply(
        404, "route_not_found", "There is no such route. /api/v1/docs lists them; none ends in a slash."
    )


urlpatterns = [
    path("livez", livez),
    path("healthz", healthz),
    path("api/v1/", api.urls),
    re_path("^api/", no_such_route),
]
