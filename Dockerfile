FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/queuelab \
    && /opt/queuelab/bin/pip install --no-cache-dir --constraint /source/.ci/requirements.txt "/source[production]"

FROM python:3.13-slim
COPY --from=build /opt/queuelab /opt/queuelab
RUN useradd --create-home queuelab && install -d -o queuelab /data /cache
USER queuelab
WORKDIR /data
ENV PATH=/opt/queuelab/bin:$PATH QUEUELAB_HOME=/data QUEUELAB_CACHE=/cache PYTHONUNBUFFERED=1
EXPOSE 8000
CMD ["gunicorn", "--bind=0.0.0.0:8000", "--workers=2", "--threads=4", "--preload", "queuelab_site.wsgi"]
