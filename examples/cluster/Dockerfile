# From the repository's root:
#   docker build -f examples/cluster/Dockerfile -t gale-wordcount .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /wordcount ./examples/cluster

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /wordcount /wordcount
USER 65532:65532
# With no shell in between, SIGTERM reaches the program, which hands its partitions over.
ENTRYPOINT ["/wordcount"]
