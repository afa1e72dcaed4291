# Build from the repository's root: docker build -f deploy/Dockerfile -t modeltap .
FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY . .
# uv, unlike pip, honours pyproject.toml's exclusion of pandas and pyarrow.
RUN uv venv /opt/modeltap && uv pip install --python /opt/modeltap --no-cache --compile-bytecode .
# With a ClickHouse server, the embedded engine is dead weight, and most of the image.
ARG EMBEDDED_STORE=yes
RUN test "$EMBEDDED_STORE" = yes || uv pip uninstall --python /opt/modeltap chdb-core

FROM python:3.13-slim
RUN useradd --uid 10001 --no-create-home modeltap && install -d -o modeltap -m 700 /data
COPY --from=build /opt/modeltap /opt/modeltap
ENV PATH=/opt/modeltap/bin:$PATH MODELTAP_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 4100 4101
ENTRYPOINT ["modeltap"]
CMD ["serve", "--host", "0.0.0.0"]
