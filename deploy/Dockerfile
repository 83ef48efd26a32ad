# Untried: no Docker engine was available where this was written. Build it from the project's root.
FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.txt /source \
    && rm -r /source \
    && useradd --create-home hivecenter \
    && install -d -o hivecenter /data
USER hivecenter
ENV HIVECENTER_HOME=/data/home HIVECENTER_CACHE=/data/cache
VOLUME /data
ENTRYPOINT ["hivecenter"]
