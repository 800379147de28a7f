"""Settings, all from the environment. docs/deployment.md lists them."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ

from engine.planning.plan import CHUNK_WORK
from experiments.common.assets import ASSET_ROOT
from queuelab_site.environment import broker_url, database, mail_server, one_of, public_url, time_zone, whole_number
from queuelab_site.home import data_folder, stored_secret_key

django_stubs_ext.monkeypatch()
env = environ.Env()

PACKAGE_DIR = Path(__file__).resolve().parent
QUEUELAB_HOME: Path = data_folder()

QUEUELAB_MAX_WAITING: int = whole_number("QUEUELAB_MAX_WAITING", 1000)
QUEUELAB_PIECE_JOBS: int = whole_number("QUEUELAB_PIECE_JOBS", CHUNK_WORK)
QUEUELAB_PIECE_SECONDS: int = whole_number("QUEUELAB_PIECE_SECONDS", 0, least=0)  # 0 is no limit.
QUEUELAB_STALL_SECONDS: int = whole_number("QUEUELAB_STALL_SECONDS", 600)
QUEUELAB_PIECE_ATTEMPTS: int = whole_number("QUEUELAB_PIECE_ATTEMPTS", 4, most=20)
QUEUELAB_LEASE_SECONDS: int = whole_number("QUEUELAB_LEASE_SECONDS", 15, least=2)
QUEUELAB_RETRY_SECONDS: int = whole_number("QUEUELAB_RETRY_SECONDS", 2, most=3600)
QUEUELAB_LONG_POLLS: int = whole_number("QUEUELAB_LONG_POLLS", 2, least=0, most=1000)

DEBUG = env.bool("QUEUELAB_DEBUG", False)
SECRET_KEY = env.str("QUEUELAB_SECRET_KEY", "") or stored_secret_key(QUEUELAB_HOME)

QUEUELAB_URL: str = public_url()
_public = urlsplit(QUEUELAB_URL)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *filter(None, [_public.hostname])]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"] if QUEUELAB_URL else []
QUEUELAB_BEHIND_PROXY = _public.scheme == "https"
if QUEUELAB_BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
# Browsers share cookies among all the ports of a host, and other Django sites live on 127.0.0.1 too.
SESSION_COOKIE_NAME = "queuelab_session"
CSRF_COOKIE_NAME = "queuelab_csrf"
SESSION_COOKIE_AGE = 90 * 86_400
DATA_UPLOAD_MAX_MEMORY_SIZE = 20_000_000
DATA_UPLOAD_MAX_NUMBER_FIELDS = 50_000
FILE_UPLOAD_HANDLERS = ["experiments.traces.middleware.NamelessFileUploadHandler"]

INSTALLED_APPS = [
    "experiments",
    "queuelab_site.admin.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_celery_beat",
    "django_filters",
    "django_htmx",
    "ninja",  # Listed so that the API's docs load from here and not from a CDN.
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "queuelab_site.middleware.content_security_policy",
    "experiments.traces.middleware.refuse_large_uploads",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "queuelab_site.middleware.SignInRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "queuelab_site.urls"
WSGI_APPLICATION = "queuelab_site.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSET_ROOT / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSET_ROOT / "static"]
STATICFILES_FINDERS = [
    "django.contrib.staticfiles.finders.FileSystemFinder",
    "django.contrib.staticfiles.finders.AppDirectoriesFinder",
    "queuelab_site.finders.PlotlyFinder",
]
WHITENOISE_USE_FINDERS = True

DATABASES = {"default": database(QUEUELAB_HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = time_zone()
USE_I18N = False

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "login"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]  # So that a stranger cannot lock a user out.
AXES_CLIENT_IP_CALLABLE = "experiments.accounts.sign_in.client_address"
AXES_LOCKOUT_CALLABLE = "experiments.accounts.sign_in.locked_out"
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

_mail = mail_server()
vars().update(_mail)
QUEUELAB_SENDS_MAIL: bool = bool(_mail)
DEFAULT_FROM_EMAIL = env.str("QUEUELAB_MAIL_FROM", "") or f"QueueLab <queuelab@{_public.hostname or 'localhost'}>"
EMAIL_TIMEOUT = 10

QUEUELAB_CELERY_APP = "queuelab_site.celery.app"  # Loaded when first needed.
CELERY_BROKER_URL: str = broker_url()
if not CELERY_BROKER_URL:
    CELERY_BROKER_URL, CELERY_BROKER_TRANSPORT = "sqlite://", "queuelab_site.broker:Transport"
elif CELERY_BROKER_URL.startswith("redis"):
    CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_timeout": 10, "socket_connect_timeout": 5}
CELERY_TASK_DEFAULT_QUEUE = "queuelab"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_SCHEDULER = "django_celery_beat.schedulers:DatabaseScheduler"
CELERY_BEAT_SCHEDULE = {
    "Tidy up": {"task": "experiments.tidy", "schedule": 3600},
    # One entry serves every schedule. Given their cron lines, django-celery-beat would catch up none whose hour is far.
    "Run schedules": {"task": "experiments.run_schedules", "schedule": 5, "options": {"expire_seconds": 60}},
}
CELERY_RESULT_EXPIRES = None

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "filters": {"storage": {"()": "experiments.common.storage.OneLineForTrouble"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["storage"]}},
    "root": {"handlers": ["stderr"], "level": one_of("QUEUELAB_LOG_LEVEL", "WARNING", "DEBUG", "INFO", "ERROR")},
    "loggers": {
        "django": {"handlers": []},
        "django.request": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
    },
}
