# BASE_IMAGE needs python3 (3.11 or later) with pip and venv.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
# Only live nodes with --privacy need this one. Without it, the image is far smaller.
ARG EXTRAS=privacy
COPY . /src
WORKDIR /src
# colme comes from a wheel if the context has one, else from source. With a wheels/ folder
# the build needs no network.
RUN set -e; \
    package=.; \
    for wheel in colme-*.whl wheels/colme-*.whl; do \
        if [ -f "$wheel" ]; then package="./$wheel"; break; fi; \
    done; \
    set -- "$package${EXTRAS:+[$EXTRAS]}"; \
    if [ -d wheels ]; then set -- "$@" --no-index --find-links wheels; \
    elif [ -f constraints.txt ]; then set -- "$@" --constraint constraints.txt; fi; \
    python3 -m venv --without-pip /opt/colme; \
    python3 -m pip --python /opt/colme/bin/python install --no-cache-dir --no-compile "$@"; \
    find /opt/colme -type d -name tests -prune -exec rm -r {} +; \
    find /opt/colme -type f \( -name '*.c' -o -name '*.h' -o -name '*.pyi' \) -delete; \
    /opt/colme/bin/python -m compileall -q -j 0 /opt/colme/lib

FROM ${BASE_IMAGE}
COPY --from=build /opt/colme /opt/colme
# Slim images ship the standard library uncompiled, and every container would compile it anew.
RUN useradd --uid 10001 --user-group --no-log-init --create-home --home-dir /var/lib/colme colme \
    && /opt/colme/bin/python -m colme node --help > /dev/null
ENV PATH=/opt/colme/bin:$PATH PYTHONUNBUFFERED=1 MPLCONFIGDIR=/tmp/matplotlib
USER 10001:10001
WORKDIR /var/lib/colme
EXPOSE 7400
HEALTHCHECK --interval=30s --timeout=10s --start-period=5m \
    CMD ["python", "-m", "colme.deploy.container_health"]
ENTRYPOINT ["colme"]
CMD ["--help"]
