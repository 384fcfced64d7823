# The parser is C, so the binary needs cgo, and a libc no older than the builder's.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# docker build --build-arg VERSION="$(git describe --tags --always)" -t pgshunt .
ARG VERSION
RUN CGO_ENABLED=1 go build -trimpath -ldflags="-s -X main.release=${VERSION}" -o /pgshunt ./cmd/pgshunt

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /pgshunt /usr/local/bin/pgshunt
RUN useradd --uid 10001 --create-home pgshunt
USER 10001
# Listening beyond loopback takes --hba, so the image does not choose an address:
#   docker run -p 6432:6432 -v "$PWD/hba.conf:/hba.conf:ro" pgshunt \
#     serve --home URL --listen 0.0.0.0:6432 --hba /hba.conf
# deploy/compose has a whole example. The router is process 1, and drains on SIGTERM.
EXPOSE 6432
ENTRYPOINT ["pgshunt"]
CMD ["serve"]
