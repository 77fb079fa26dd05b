FROM python:3.13-slim AS build
ARG EXTRAS=postgres,models
COPY . /src
RUN python -m venv /opt/sendoff \
    && /opt/sendoff/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[${EXTRAS}]"

FROM python:3.13-slim
RUN useradd --uid 10001 --home-dir /data --no-create-home sendoff \
    && install -d -m 700 -o sendoff -g sendoff /data
COPY --from=build /opt/sendoff /opt/sendoff
ENV PATH=/opt/sendoff/bin:$PATH SENDOFF_HOME=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["sendoff"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
