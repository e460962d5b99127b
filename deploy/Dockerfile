# From the repository's root: docker build --file deploy/Dockerfile --tag playgate:0.2.1 .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/playgate \
    && /opt/playgate/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data playgate \
    && install --directory --owner playgate --group playgate --mode 700 /data
COPY --from=build /opt/playgate /opt/playgate
# The server will not start on these interfaces until it is given TLS or told of a proxy.
# A container's output is kept as a log, so the first admin's token goes only to /data/tokens.
ENV PATH=/opt/playgate/bin:$PATH \
    PLAYGATE_DATA=/data \
    PLAYGATE_LISTEN=0.0.0.0:50551 \
    PLAYGATE_HTTP=0.0.0.0:8551 \
    PLAYGATE_MONITOR=0.0.0.0:9551 \
    PLAYGATE_PRINT_FIRST_TOKEN=false
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 50551 8551 9551
HEALTHCHECK --interval=10s --start-period=2m \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9551/readyz')"]
ENTRYPOINT ["playgate"]
CMD ["serve"]
