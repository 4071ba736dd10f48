# From the repository's root: docker build --file deploy/Dockerfile --tag trustream .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/trustream \
    && /opt/trustream/bin/pip install --no-cache-dir --constraint requirements.lock ".[http,s3]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/trustream /opt/trustream
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group trustream \
    && install -d -o trustream -g trustream /state /secrets
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Only /state and /tmp are written to, so the rest can be read-only.
ENV PATH=/opt/trustream/bin:$PATH \
    XDG_CACHE_HOME=/tmp/cache \
    TRUSTREAM_SERVICE__STATE=/state \
    TRUSTREAM_SERVICE__METRICS_HOST=0.0.0.0 \
    TRUSTREAM_SERVICE__METRICS_PORT=9464
EXPOSE 8080 9464
HEALTHCHECK --interval=5s --timeout=5s --start-period=2m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/readyz')"]
ENTRYPOINT ["trustream"]
CMD ["run"]
