import atexit
import gc
import os
import ssl
import sys
from pathlib import Path

import dj_database_url

from hivecenter.home import Home, cache_folder
from hivecenter.limits import MAX_BODY_BYTES

# The libraries make for a large heap. At the default pace, collecting it slows every start and stalls model calls.
gc.set_threshold(20_000)
atexit.register(gc.freeze)  # Collecting it on the way out would take a third of a management command's time.
# After each query a thread waits this long for the interpreter, at worst, and may hold its hive's lock meanwhile.
sys.setswitchinterval(0.001)

_home = Home.locate()
_package = Path(__file__).parents[1]
# A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent

DEBUG = False
SECRET_KEY = os.environ.get("HIVECENTER_SECRET_KEY") or _home.secret_key()
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    *os.environ.get("HIVECENTER_ALLOWED_HOSTS", "").replace(",", " ").split(),
]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
    "apps.llm",
    "apps.hives",
    "apps.memory",
    "apps.decisions",
    "apps.runs",
    "apps.permission_requests",
    "apps.people",
    "apps.backlog",
    "apps.sessions",
    "apps.reports",
    "apps.erasing",
    "apps.archives",
    "apps.evals",
    "apps.ops",
    "apps.webhooks",
    "apps.api",
    "apps.mcp",
    "apps.panel",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "apps.api.problems.WrongMethod",
]
# A long-poll passes through these alone. They run on the event loop, so they may not block.
LONG_POLL_MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",
    "apps.api.problems.WrongMethod",
]
ROOT_URLCONF = "hivecenter.server.urls"
TEMPLATES = [
    {"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": [_assets / "templates"], "APP_DIRS": True}
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
USE_I18N = False
TIME_ZONE = "UTC"

AUTH_USER_MODEL = "hives.Person"
CSRF_FAILURE_VIEW = "apps.panel.pages.account.outdated_form"
SESSION_COOKIE_NAME = "hivecenter_session"
if os.environ.get("HIVECENTER_HTTPS", "").strip().lower() in ("1", "true", "yes", "on"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = ["^(livez|healthz|readyz|metrics)$"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    # These two ask for promises about the other hosts of the domain, which are not Hivecenter's to make.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_BODY_BYTES

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
_database = dj_database_url.parse(os.environ.get("DATABASE_URL") or _home.database_url, engine="apps.core.postgres")
_database["OPTIONS"] = {
    "connect_timeout": 5,
    **(_database.get("OPTIONS") or {}),
    "pool": {"min_size": 1, "max_size": 20, "timeout": 10, "reconnect_timeout": 3},
}
DATABASES = {"default": _database}

REDIS_URL = os.environ.get("REDIS_URL") or _home.redis_url
# The list-based layer drops idle sockets and fails past 100 connections; the pub/sub layer does neither.
CHANNEL_LAYERS = {
    "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
}

CELERY_BROKER_URL = REDIS_URL.replace("unix://", "redis+socket://", 1)
if REDIS_URL.startswith("rediss://"):
    # Left to itself, Celery takes any certificate. Options in the URL, such as ssl_ca_certs, outrank these.
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_timeout": 5, "socket_connect_timeout": 2}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "upkeep"
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

EMBEDDING_MODEL = os.environ.get("HIVECENTER_EMBEDDING_MODEL", "Xenova/all-MiniLM-L6-v2").strip()
INDEX_MEGABYTES = int(os.environ.get("HIVECENTER_INDEX_MEGABYTES") or 1024)
EMBEDDING_CACHE = cache_folder() / "models"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "hivecenter.server.logs.Formatter"}},
    "filters": {"repeats": {"()": "hivecenter.server.logs.Repeats"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json", "filters": ["repeats"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Refusals are not logged: the caller is told, and the path of a sign-in link is a secret.
    "loggers": {"django.request": {"level": "ERROR"}},
}
