from django.urls import include, path

urlpatterns = [
    path("", include("apps.api.urls")),
    path("", include("apps.panel.urls")),
]
