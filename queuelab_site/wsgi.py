import os

from django.core.wsgi import get_wsgi_application

from experiments.common.allocator import return_large_blocks

return_large_blocks()
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "queuelab_site.settings")
application = get_wsgi_application()
